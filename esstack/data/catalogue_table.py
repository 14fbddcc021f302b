"""Opens a catalogue as a table with a row for each product, and finds the roles of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from esstack.core import AttributeType
from esstack.core.field_names import PASSAGE_NAMES, PRODUCT_ROLES, Roles, match_roles
from esstack.core.progress import log
from esstack.data.catalogue import Selection
from esstack.data.category_levels import category_levels, with_category_paths
from esstack.data.derived_ids import DERIVED_ID, naming_columns, with_derived_ids
from esstack.data.feeds import FEEDS
from esstack.data.feeds.feed import Feed
from esstack.data.feeds.merchant import MERCHANT, without_prefixes
from esstack.data.folded_rows import with_variants_folded
from esstack.data.nested_variants import VARIANT_LISTS, with_nested_variants
from esstack.data.role_guesses import RoleGuesser
from esstack.data.tables.in_memory import Source
from esstack.data.tables.opening import open_table, require_role
from esstack.data.tables.table import CutOffError, Rows, Table
from esstack.data.variants import as_stock

SKU_COLUMNS = ("sku", "variant_sku")
SAME_IN_ANY_FEED = ("id", "title", "description", "brand")
"""The roles that hold from a load in which the file was not read as a feed."""
TO_HOLD_VARIANTS = (
    "This index does not hold variants apart. To update them one by one, ingest the export again."
)


@dataclass(frozen=True)
class Indexed:
    """What an update must know of its index."""

    attributes: Mapping[str, AttributeType]
    roles: Mapping[str, str]
    """The column that had each role when it was built."""
    feed: str = ""
    variant_fields: Sequence[str] = ()
    takes_variants: bool = True


class CatalogueTable:
    table: Table
    roles: dict[str, str]
    """The column of `table` for each role."""
    roles_to_remember: dict[str, str]
    """The file's own column for each role, or "" for one that was left empty."""

    def __init__(self, source: Source, selection: Selection, indexed: Indexed | None = None) -> None:
        self._source, self._selection = source, selection
        self.feed: Feed | None = None
        self.cut_off: CutOffError | None = None
        """For a last row that was cut off, which is set aside to be counted among the bad rows."""
        self.by_content: str | None = None
        """The column that was taken for the description by its long text."""
        self.by_sku = False
        """Whether an update has SKUs in place of the products' ids."""
        if indexed:
            self._open_update(indexed)
        else:
            self._open_catalogue()
        if (levels := category_levels(self.table)) and self.roles.get("category") == levels[0]:
            self.table = with_category_paths(self.table, levels)
        kinds = {**self.table.kinds, **(indexed.attributes if indexed else {})}
        if kinds.get("stock") == "number" and "stock" in self.roles:
            self.table = _with_stock_as_a_number(self.table, self.roles["stock"])

    def _open(self, usual: Roles, indexed: Indexed | None = None) -> dict[str, str]:
        """Returns the columns that flags name, by role."""
        dialect = replace(
            self._selection.dialect, nested=() if indexed and not indexed.takes_variants else VARIANT_LISTS
        )
        flags = self._selection.columns
        table, roles = open_table(self._source, usual, dialect, flags)

        def whole_rows() -> Rows:
            try:
                yield from table.rows()
            except CutOffError as error:
                self.cut_off = error

        self.table = with_nested_variants(
            replace(table, rows=whole_rows), indexed.attributes if indexed else ()
        )
        return {role: roles.get(role, "") for role in flags}

    def _recognised_feed(self) -> Feed | None:
        feeds = () if self.table.variant_headers else FEEDS.values()
        return next((feed for feed in feeds if feed.recognises(self.table.headers)), None)

    def _open_catalogue(self) -> None:
        remembered = self._selection.remembered
        known = {role: [*names, remembered.get(role, role) or role] for role, names in PRODUCT_ROLES.items()}
        flags = self._open(known)
        if feed := self._recognised_feed():
            if feed.name != self._selection.remembered_feed:
                remembered = {role: remembered[role] for role in SAME_IN_ANY_FEED if remembered.get(role)}
            self._read_feed(feed, flags, remembered)
            if feed is MERCHANT and "item_group_id" in self.table.headers and "id" not in flags:
                log.warning(
                    "Each item stays a product of its own, with the id that the index has for it. To fold a "
                    "product's variants, add --column id=item_group_id --allow-shrink; their judgments then lapse."
                )
        else:
            self._find_roles(self._chosen(flags, remembered))

    def _chosen(self, flags: Mapping[str, str], remembered: Mapping[str, str]) -> dict[str, str]:
        free = {"", *self.table.headers.keys() - flags.values()}
        return {role: name for role, name in remembered.items() if name in free} | dict(flags)

    def _read_feed(self, feed: Feed, flags: Mapping[str, str], remembered: Mapping[str, str]) -> None:
        if feed is MERCHANT:
            self.table = without_prefixes(self.table)
            flags, remembered = (
                {k: v.removeprefix("g_") for k, v in each.items()} for each in (flags, remembered)
            )
        chosen = self._chosen(flags, remembered)
        roles = match_roles(list(self.table.headers), feed.roles, chosen)
        if "id" not in roles and (sku := self._sku_column()):
            roles["id"] = sku
        require_role(self.table, roles, "id")
        self.feed, self.roles_to_remember = feed, chosen | roles
        self.table = feed.read(self.table, roles)
        self.roles = {role: role for role in PRODUCT_ROLES if role in self.table.headers}

    def _sku_column(self) -> str | None:
        return next((name for name in SKU_COLUMNS if name in self.table.headers), None)

    def _find_roles(self, chosen: dict[str, str]) -> None:
        """By flag, as in the last ingest, by a usual name, by a word of the header, and last by content."""
        self.roles = roles = match_roles(list(self.table.headers), PRODUCT_ROLES, chosen)
        guesser = RoleGuesser(self.table)
        settled = {*chosen, *(PRODUCT_ROLES.keys() - {"id"} if are_passages(roles) else ())}
        needed = [] if "description" in roles else ["title"]
        if "category" not in chosen and (levels := category_levels(self.table)):
            roles["category"] = levels[0]
        roles |= guesser.by_header(roles, settled)
        if "id" not in chosen and guesser.likely_id(roles):
            needed.insert(0, "id")
        if missing := [role for role in needed if role not in roles]:
            raise guesser.missing(missing, roles)
        if "description" not in {*roles, *chosen} and (prose := guesser.prose(roles)):
            roles["description"] = self.by_content = prose
        self.roles_to_remember = {"id": ""} | chosen | roles
        if "id" not in roles:
            self._derive_ids()
        elif roles["id"] == "handle" and not self.table.variant_headers:
            self.table = with_variants_folded(self.table, roles)

    def _derive_ids(self) -> None:
        log.warning(
            "%s has no id column, so each product's id is derived from its %s. It stays the same while these do. "
            "If a column holds ids, name it with --column id=HEADER.",
            self.table.name, ", ".join(self.table.headers[name] for name in naming_columns(self.table, self.roles)),
        )  # fmt: skip
        self.table, self.roles["id"] = with_derived_ids(self.table, self.roles), DERIVED_ID

    def _open_update(self, indexed: Indexed) -> None:
        """In the way that the index's own file was read, since a few columns do not tell which feed they are of."""
        usual = roles_in_an_update(indexed.attributes, indexed.roles)
        flags = self._open({**usual, "id": [*usual["id"], *SKU_COLUMNS]}, indexed)
        headers, self.feed = self.table.headers.keys(), FEEDS.get(indexed.feed)
        if indexed.variant_fields and not indexed.roles:  # A copy has had no file.
            self.feed = self._recognised_feed()
        # Beside a Merchant item's `id`, `price` is the regular price. Anywhere else it is what one pays.
        is_plain = self.table.variant_headers or (
            self.feed is MERCHANT and headers.isdisjoint({"id", "g_id"})
        )
        if self.feed and not is_plain:
            own_id = {"id": "id"} if "id" in headers and headers.isdisjoint(self.feed.ids) else {}
            self._read_feed(self.feed, flags, dict(indexed.roles) | own_id)
        else:
            self._find_roles_of_update(match_roles(list(headers), usual, flags), indexed)
        id = self.roles_to_remember["id"]
        is_other_column = id != indexed.roles.get("id") and "id" not in flags
        self.by_sku = is_other_column and id in SKU_COLUMNS and "sku" in indexed.attributes

    def _find_roles_of_update(self, roles: dict[str, str], indexed: Indexed) -> None:
        self.roles = self.roles_to_remember = roles
        sku, fix = self._sku_column(), ""
        if "id" not in roles and sku and "sku" in indexed.attributes:
            roles["id"] = sku
        elif sku and "variant_sku" in indexed.attributes:
            fix = TO_HOLD_VARIANTS
        elif indexed.roles.get("id") == "":
            fix = (
                "The index's ids were derived from a whole catalogue. Give them in a column, or ingest the whole "
                "catalogue again, which embeds only the text that has changed."
            )
        require_role(self.table, roles, "id", fix)
        if "handle" in (roles["id"], indexed.roles.get("id")) and not indexed.variant_fields:
            self.table = with_variants_folded(self.table, roles)


def roles_in_an_update(kinds: Mapping[str, AttributeType], roles: Mapping[str, str]) -> Roles:
    """A column keeps the role that it had, and no other column takes that role just by its usual name."""
    hidden = {name.removesuffix("_column") for name in kinds if name.endswith("_column")}
    return {
        role: [roles[role], *({role} - hidden)]
        if roles.get(role)
        else [name for name in names if name == role or name not in kinds]
        for role, names in PRODUCT_ROLES.items()
    }


def are_passages(roles: Mapping[str, str]) -> bool:
    return roles.get("description") in PASSAGE_NAMES and not {"price", "brand"} & set(roles)


def _with_stock_as_a_number(table: Table, column: str) -> Table:
    def rows() -> Rows:
        for number, cells in table.rows():
            if column in cells:
                cells[column] = as_stock(cells[column])
            yield number, cells

    return replace(table, rows=rows)
