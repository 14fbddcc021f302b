"""Commands that change or list indices after their first ingest."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from esstack.cli import options
from esstack.cli.ingest import allow_shrink_option
from esstack.core.frames import aligned, printable

if TYPE_CHECKING:
    from esstack.index.building.updates import UpdateReport
    from esstack.index.builds import Build

locale_option = click.option("--locale", default="", help="Which locale, if the index has several.")


@options.command()
@click.argument("source", type=options.existing_file)
@options.index_option
@options.catalogue_file_options
@locale_option
@options.common_options
def update(as_json: bool, **arguments: Any) -> None:
    """Add and change products in place, from a catalogue file.

    Fields that the file has no column for stay as they are. Only changed text is embedded.

    \b
    esstack update prices.csv --index shop
    """
    _show_update(options.open_stack().update(**arguments), as_json)


@options.command()
@click.argument("ids", nargs=-1)
@options.index_option
@click.option("--from", "file", type=options.existing_file, help="A file of ids: one a line, or a table.")
@options.column_option("id")
@locale_option
@options.common_options
def delete(as_json: bool, ids: tuple[str, ...], file: Path | None, **arguments: Any) -> None:
    """Delete products by id.

    \b
    esstack delete 00123 00124 --index shop
    """
    if not ids and not file:
        raise click.UsageError("Name the ids to delete, or a file of them with --from.")
    _show_update(options.open_stack().delete(ids, file=file, **arguments), as_json)


@options.command()
@click.argument("source")
@options.index_option
@options.external_text_options
@options.encoder_option
@options.setting("--locale", "The text's language.  [default: us]", metavar="LOCALE")
@allow_shrink_option
@options.common_options
def copy(as_json: bool, **arguments: Any) -> None:
    """Copy an existing index into an esstack one, with vectors.

    SOURCE is only read. Run again, this brings over only what was added, changed or deleted there, with the
    fields and settings that it was last given.

    \b
    esstack copy products --index shop --id-field sku --text-fields name,description
    """
    _show_update(options.open_stack().copy(**arguments), as_json)


@options.command()
@options.common_options
def indices(as_json: bool) -> None:
    """List the indices that esstack made."""
    rows = [_facts(build) for build in options.open_stack().builds()]
    table = (
        [[name.capitalize() for name in rows[0]], *([str(cell) for cell in row.values()] for row in rows)]
        if rows
        else []
    )
    options.show(as_json, {"indices": rows}, aligned(table, 5) or "There are none yet.")


@options.command()
@options.index_option
@options.common_options
def upgrade(as_json: bool, index: str) -> None:
    """Bring an index of an earlier version to the current format.

    It needs neither the source file nor a model. The old build serves until the new one is whole, and stays for
    `rollback`. Variants need a fresh ingest of the file.

    \b
    esstack upgrade --index shop
    """
    report = options.open_stack().upgrade(index)
    text = (
        f"'{index}' is already in format {report.format}; nothing was changed."
        if report.unchanged
        else f"'{index}' is now in format {report.format} ({report.products:,} products, {report.seconds:.1f} s). "
        f"`esstack rollback --index {index}` goes back."
    )
    options.show(as_json, asdict(report), "\n".join([text, *report.notes]))


@options.command()
@options.index_option
@options.common_options
def rollback(as_json: bool, index: str) -> None:
    """Go back to the previous build. Doing it again undoes that."""
    build = options.open_stack().rollback(index)
    text = f"'{index}' is now the build of {build.started:%Y-%m-%d %H:%M} UTC ({build.record.products:,} products)."
    options.show(as_json, _facts(build) | {"state": "serving"}, text)


@options.command()
@options.index_option
@options.common_options
def drop(as_json: bool, index: str) -> None:
    """Delete an index that esstack made: all its builds and stored judgments."""
    dropped = [build.index for build in options.open_stack().drop(index)]
    options.show(as_json, {"dropped": dropped}, f"Deleted {', '.join(dropped)}.")


def _facts(build: Build) -> dict[str, Any]:
    record = build.record
    return {
        "name": record.name,
        "state": "serving" if build.serving else "previous" if record.complete else "unfinished",
        "built": f"{build.started:%Y-%m-%dT%H:%M:%SZ}",
        "source": printable(record.source),
        "build": build.index,
        "products": record.products,
        "queries": record.queries,
        "format": record.recipe.format,
    }


def _show_update(report: UpdateReport, as_json: bool) -> None:
    counts = {name: getattr(report, name) for name in ("added", "changed", "unchanged", "deleted")}
    parts = [f"{count:,} {name}" for name, count in counts.items() if count]
    if report.not_found:
        more = ", ..." if report.not_found > len(report.first_not_found) else ""
        parts.append(f"{report.not_found:,} not found ({printable(', '.join(report.first_not_found))}{more})")
    if report.embedded:
        parts.append(f"{report.embedded:,} embedded")
    done = ", ".join(parts)
    options.show(
        as_json,
        asdict(report),
        f"'{report.index}' holds {report.products:,} products: {done or 'no change'}.",
    )
