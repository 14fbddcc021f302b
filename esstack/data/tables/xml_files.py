"""An RSS or Atom feed, whose items are its rows."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from esstack.core.errors import DataError
from esstack.data.tables.streams import open_bytes, open_text, reading, text_encoding
from esstack.data.tables.table import MAX_NESTING, Dialect, Table, table_from_objects

ITEMS = ("item", "entry")
GOOGLE = re.compile(r"\{https?://base\.google\.com/")
DECLARED_ENCODING = re.compile(
    rb"""\s*<\?xml[^>]*encoding=["'](?!utf|iso-8859-1["'])([\w-]+)""", re.IGNORECASE
)
BLOCK = 1 << 16


def read_xml(path: Path, dialect: Dialect) -> Table:
    with reading(path), open_bytes(path) as stream:
        declared = DECLARED_ENCODING.match(stream.read(200))
    # Many feeds declare UTF-8 or Latin-1 whatever they hold.
    encoding = declared[1].decode() if declared and not dialect.encoding else text_encoding(path, dialect)

    def objects() -> Iterator[tuple[int, Any]]:
        number = 0
        for number, item in enumerate(_items(path, encoding), 1):
            yield number, _children(item)
        if not number:
            raise DataError(f"{path.name} is no RSS or Atom feed: it has no <item> or <entry>.")

    return table_from_objects(path.name, objects, "item")


def _items(path: Path, encoding: str) -> Iterator[Element]:
    """Expat fetches no external entity, and stops entities that expand without bound."""
    parser: Any = XMLPullParser(("start", "end"))
    ancestors: list[Element] = []
    try:
        with open_text(path, encoding) as text:
            for block in chain(
                [text.read(BLOCK).lstrip("\ufeff \t\r\n")], iter(lambda: text.read(BLOCK), "")
            ):
                parser.feed(block)
                for event, element in parser.read_events():
                    if event == "start":
                        ancestors.append(element)
                        if len(ancestors) > MAX_NESTING:
                            raise DataError(f"{path.name} is nested more than {MAX_NESTING} levels deep.")
                        continue
                    ancestors.pop()
                    if ancestors and not any(_name(each) in ITEMS for each in ancestors):
                        ancestors[-1].remove(element)
                        if _name(element) in ITEMS:
                            yield element
            parser.close()
    except ParseError as error:
        raise DataError(f"{path.name} is not valid XML: {error}.") from None


def _children(parent: Element) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for child in parent:
        values.setdefault(_name(child), []).append(_value(child))
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def _value(element: Element) -> Any:
    """Google's own elements may have parts, as `g:shipping` has. Within others, such as `<p>`, there is text."""
    if len(element) and all(GOOGLE.match(child.tag) for child in element):
        return {name.removeprefix("g:"): value for name, value in _children(element).items()}
    return " ".join(element.itertext()).strip() or element.get("href", "")


def _name(element: Element) -> str:
    return "g:" * bool(GOOGLE.match(element.tag)) + element.tag.rpartition("}")[2]
