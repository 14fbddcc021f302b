"""Reads the mapping of an index that esstack did not build. Pure functions."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from esstack.core import LIST_FIELDS, TEXT_FIELDS, AttributeType
from esstack.core.errors import UsageError
from esstack.core.field_names import PRODUCT_ROLES, column_name, match_roles
from esstack.index.fields import Field
from esstack.index.requests import Json
from esstack.index.template import QueryTemplate

TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
KINDS: dict[str, AttributeType] = {
    **dict.fromkeys(("keyword", "constant_keyword", "wildcard", *TEXT_TYPES), "keyword"),
    **dict.fromkeys(
        (
            "long",
            "integer",
            "short",
            "byte",
            "double",
            "float",
            "half_float",
            "scaled_float",
            "unsigned_long",
        ),
        "number",
    ),
    **dict.fromkeys(("date", "date_nanos"), "date"),
    "boolean": "boolean",
}
LARGEST = {**dict.fromkeys(("byte", "short", "integer"), 2**31 - 1), "long": 2**63 - 1}

TextFields = tuple[list[str], dict[str, list[str]]]
"""The fields to search, with any boosts, and the fields that make up each part of a product."""


class ExternalMapping:
    def __init__(self, index: str, mappings: Sequence[Json]) -> None:
        """An alias or a pattern has one mapping for each of its indices."""
        self._index = index
        self.leaves = {path: leaf for mapping in mappings for path, leaf in _leaves(mapping, "")}
        self._readable = {path: leaf for path, leaf in self.leaves.items() if leaf.get("type") in KINDS}
        self._strings = [path for path, leaf in self._readable.items() if KINDS[leaf["type"]] == "keyword"]
        self._runtime = {
            path: leaf for mapping in mappings for path, leaf in mapping.get("runtime", {}).items()
        }

    def leaf(self, path: str, purpose: str, types: Sequence[str]) -> Json:
        parent, _, child = path.rpartition(".")
        leaf: Json = self.leaves.get(path) or self.leaves.get(parent, {}).get("fields", {}).get(child, {})
        if leaf.get("type") not in types:
            fitting = [name for name, other in self.leaves.items() if other.get("type") in types]
            close = difflib.get_close_matches(path, fitting, 20, 0)
            raise UsageError(
                f"'{self._index}' has no {purpose} field '{path}'. It has: {', '.join(close) or 'none'}."
            )
        return leaf

    def fields(self) -> dict[str, Field]:
        return {path: _exact_field(path, leaf) for path, leaf in self._readable.items()}

    def unsearchable(self) -> set[str]:
        """Fields that are only stored. They can be read, but one of them in a query fails it."""
        return {path for path, leaf in self._readable.items() if not _field(path, leaf).searchable}

    def unread(self) -> list[str]:
        return [
            path
            for path, leaf in self.leaves.items()
            if leaf.get("type") not in (*KINDS, "dense_vector", "alias")
        ]

    def id_path(self, name: str) -> str:
        if name == "_id":
            return name
        self.leaf(name, "id", list(KINDS))
        field = self.fields().get(name, Field("keyword", name))
        if field.analysed:
            raise UsageError(
                f"The id field '{name}' is analysed text. Name a keyword or number field, or _id."
            )
        if self.leaf(field.path, "id", list(KINDS)).get("normalizer"):
            raise UsageError(
                f"The id field '{field.path}' has a normalizer, which alters ids. Name another, or _id."
            )
        return field.path

    def check(self, templates: Sequence[QueryTemplate]) -> list[str]:
        """The server matches nothing in a field that it lacks, and says nothing. Returns the doubtful fields."""
        known, doubtful = self.leaves | self._runtime, []
        for name, path in ((template.name, path) for template in templates for path in template.fields):
            if path in known or "*" in path or path.startswith("_"):
                continue
            parent = next((name for name in known if path.startswith(f"{name}.")), None)
            if parent is None:
                raise UsageError(
                    f"The template {name} searches '{path}', which '{self._index}' does not have, so "
                    "that part would match nothing. Correct or remove it. The closest fields are: "
                    f"{', '.join(difflib.get_close_matches(path, known, 5, 0)) or 'none'}."
                )
            leaf = known[parent]
            if leaf.get("type") in ("text", "keyword") and path[len(parent) + 1 :] not in leaf.get(
                "fields", {}
            ):
                doubtful.append(path)
        return doubtful

    def text_behind(self, searched: Iterable[str]) -> list[str]:
        """The text fields that these names, patterns, subfields, aliases and `copy_to` targets stand for."""
        names = {
            path: [path, *(f"{path}.{sub}" for sub in leaf.get("fields", {})), *leaf.get("copy_to", ())]
            for path, leaf in self.leaves.items()
            if leaf.get("type") in TEXT_TYPES
        }
        copies = {target for path in names for target in self.leaves[path].get("copy_to", ())}
        patterns = [self.leaves.get(name, {}).get("path", name) for name in searched]
        found = (path for one in patterns for path in names if any(fnmatchcase(n, one) for n in names[path]))
        return [path for path in dict.fromkeys(found) if path not in copies]

    def text_fields(self, named: Sequence[str], templated: Sequence[str]) -> TextFields:
        return self._named_text(named) if named else self._guessed_text(templated)

    def _guessed_text(self, templated: Sequence[str]) -> TextFields:
        roles = _roles(self._strings)
        rest = [path for path in self.text_behind(templated) if path not in roles.values()]
        if rest and "title" not in roles:
            roles = {"title": rest.pop(0)} | roles
        if not {"title", "description"} & set(roles):
            raise UsageError(
                f"esstack did not make '{self._index}', and cannot tell which fields hold its text. Name "
                f"them, title first, with --text-fields. It has: {', '.join(self._strings) or 'no text field'}."
            )
        searched = [f"{path}^2" if role == "title" else path for role, path in roles.items()]
        parts = {role: [path] for role, path in roles.items()}
        return searched + rest, parts | {"description": parts.get("description", []) + rest}

    def _named_text(self, named: Sequence[str]) -> TextFields:
        paths = []
        for field in named:
            path = field.partition("^")[0]
            self.leaf(path, "text", ["keyword", *TEXT_TYPES])
            paths.append(path if path in self.leaves else path.rpartition(".")[0])
        title, *others = dict.fromkeys(paths)
        parts = {role: [path] for role, path in _roles(others).items() if role != "title"}
        rest = [path for path in others if [path] not in parts.values()]
        # Read though not searched, so that they keep their names in a copy.
        parts = {
            role: [path]
            for role, path in _roles(self._strings).items()
            if role in LIST_FIELDS and path not in paths
        } | parts
        return list(named), parts | {"title": [title], "description": parts.get("description", []) + rest}


def _field(path: str, leaf: Json) -> Field:
    analysed = leaf["type"] in TEXT_TYPES
    has_doc_values = leaf.get("doc_values", not analysed) is not False
    searchable = leaf.get("index", True) or has_doc_values
    largest = LARGEST.get(leaf["type"], math.inf)
    return Field(KINDS[leaf["type"]], path, None, analysed, searchable, has_doc_values, largest)


def _exact_field(path: str, leaf: Json) -> Field:
    """Text is filtered on through a keyword subfield, if one holds it unaltered."""
    if leaf["type"] in TEXT_TYPES:
        for name, subfield in leaf.get("fields", {}).items():
            if subfield["type"] == "keyword" and "normalizer" not in subfield:
                return _field(f"{path}.{name}", subfield)
    return _field(path, leaf)


def _roles(paths: Sequence[str]) -> dict[str, str]:
    by_name = {column_name(path): path for path in paths}
    found = match_roles(list(by_name), {role: PRODUCT_ROLES[role] for role in TEXT_FIELDS}, {})
    return {role: by_name[name] for role, name in found.items()}


def _leaves(mapping: Mapping[str, Json], prefix: str) -> Iterator[tuple[str, Json]]:
    for name, node in mapping.get("properties", {}).items():
        if node.get("type", "object") == "object":
            yield from _leaves(node, f"{prefix}{name}.")
        else:
            yield prefix + name, node
