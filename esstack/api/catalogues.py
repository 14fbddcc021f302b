"""Loading, changing and removing indices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from esstack.api.searching import Searching
from esstack.index.builds import Build, check_name, list_builds

if TYPE_CHECKING:
    from esstack.index.building.ingest import IngestReport
    from esstack.index.building.updates import UpdateReport


class Catalogues(Searching):
    def ingest(
        self,
        source: Path | str,
        *,
        index: str,
        locale: str | None = None,
        split: str = "test",
        version: Literal["small", "large"] = "small",
        sample: int | None = None,
        seed: int = 42,
        columns: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
        force: bool = False,
        allow_shrink: bool = False,
        disposable: bool = False,
    ) -> IngestReport:
        """Build `index` from `source`. `columns` names a file's header for a role, as in `{"id": "Art.-Nr."}`.

        The index keeps its judgments, and the settings that it was given until others are. A load that would remove
        over a third of its products needs `allow_shrink`. One `disposable` load replaces another whole.
        """
        from esstack.data.catalogue import Selection
        from esstack.data.sources import open_source
        from esstack.index.building.ingest import IndexLoader
        from esstack.index.building.kept_settings import BUILD_SETTINGS, FILE_SETTINGS
        from esstack.index.building.lease import leased

        check_name(index)
        with leased(self.client, index, self.settings.home, "ingest") as lease:
            loader = IndexLoader(lease, self.settings, self.models, disposable=disposable)
            loader.kept.announce(index, {*BUILD_SETTINGS, *FILE_SETTINGS} - ({"locale"} if locale else set()))
            locales = tuple(part.strip().lower() for part in (locale or loader.settings.locale).split(","))
            dialect = loader.kept.dialect(source, locales[0])
            selection = Selection(
                locales, split, version, sample, seed, columns or {}, dialect, skip_bad_rows, loader.roles
            )
            catalogue = open_source(source, selection, self.settings.home)
            return loader.load(catalogue, force=force, allow_shrink=allow_shrink)

    def update(
        self,
        source: Path | str,
        *,
        index: str,
        locale: str = "",
        columns: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
    ) -> UpdateReport:
        """Add the file's new products and change its known ones. Fields that it has no column for stay."""
        from esstack.data.catalogue import Selection
        from esstack.data.catalogue_file import CatalogueFile
        from esstack.index.building.updates import apply_file, editing

        with editing(index, self.client, self.settings, self.models) as editor:
            locale = editor.locale(locale)
            dialect = editor.dialect(source, locale)
            selection = Selection(
                (locale,), columns=columns or {}, dialect=dialect, skip_bad_rows=skip_bad_rows
            )
            record = editor.build.record
            apply_file(
                editor, CatalogueFile(Path(source), selection, (record.recipe.attributes, record.roles))
            )
        return editor.report

    def delete(
        self,
        ids: Iterable[str] = (),
        *,
        index: str,
        file: Path | str | None = None,
        columns: Mapping[str, str] | None = None,
        locale: str = "",
    ) -> UpdateReport:
        """Delete these products, and those that `file` lists."""
        from esstack.data.catalogue_file import roles_in_an_update
        from esstack.data.id_files import read_ids
        from esstack.index.building.updates import editing

        with editing(index, self.client, self.settings, self.models) as editor:
            record, locale = editor.build.record, editor.locale(locale)
            doomed = [ids] if isinstance(ids, str) else list(ids)
            if file:
                roles = roles_in_an_update(record.recipe.attributes, record.roles)
                doomed += read_ids(Path(file), roles, editor.dialect(file, locale), columns)
            editor.delete(dict.fromkeys(record.recipe.document_id(id, locale) for id in doomed))
        return editor.report

    def copy(self, source: str, *, index: str, allow_shrink: bool = False) -> UpdateReport:
        """Copy the index `source` into an esstack one, with vectors. Run again, it writes only what changed."""
        from esstack.index.building.copying import copy_index

        return copy_index(self.client, source, index, self.settings, self.models, allow_shrink=allow_shrink)

    def builds(self) -> list[Build]:
        """Every index that esstack made on this cluster."""
        return list_builds(self.client)

    def drop(self, index: str) -> list[Build]:
        """Delete all builds of `index`, with their stored judgments."""
        from esstack.index.building.rollback import drop

        return drop(self.client, index, self.settings.home)

    def rollback(self, index: str) -> Build:
        """Let the previous build serve again."""
        from esstack.index.building.rollback import roll_back

        return roll_back(self.client, index, self.settings.home)
