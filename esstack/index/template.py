"""A user's own query, as JSON with `{{placeholders}}`.

The JSON is parsed first and values are put into its strings afterwards, so no value can alter its structure.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esstack.core import Request
from esstack.core.errors import UsageError
from esstack.core.settings.sections import RetrievalSettings
from esstack.index.requests import Json, filtered

QUERY_NAMES = ("query", "query_string", "query_text", "q", "keywords", "search_term", "text")
PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# Outside a string, where Mustache allows a placeholder but JSON does not.
STRING_OR_BARE = re.compile(
    r'("(?:\\.|[^"\\])*")|\{\{#toJson\}\}\s*(\w+)\s*\{\{/toJson\}\}|\{\{\s*(\w+)\s*\}\}'
)
BOOST = re.compile(r'(?:\^|(?:boost|weight|factor)": ")\{\{\s*(\w+)')
BODY_KEYS = {"query", "knn", "retriever", "sub_searches"}
# These shape the reply, not the ranking. Every other key is passed on.
REPLY_KEYS = {
    "size", "from", "_source", "fields", "docvalue_fields", "stored_fields", "script_fields", "aggs", "aggregations",
    "highlight", "suggest", "explain", "profile", "track_total_hits", "version", "seq_no_primary_term", "params",
}  # fmt: skip
TEXT_AS_SYNTAX = re.compile(r'[+\-=&|!(){}\[\]^"~*?:\\/]|\b(?=(?:AND|OR|NOT)\b)')
CODE_PLACES = (("script",), ("script", "source"), ("script", "inline"), ("wrapper", "query"))
WINDOWED, DEFAULT_WINDOW = ("rrf", "linear", "text_similarity_reranker", "rule", "pinned"), 10
ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
MANY_FIELDS = ("multi_match", "combined_fields", "query_string", "simple_query_string")
# Under these, a key such as "match" is a user's name or has another grammar.
NO_TEXT_QUERIES = ("params", "term", "terms", "range", "intervals", "runtime_mappings")
MAX_BYTES, MAX_NESTING = 1_000_000, 60


@dataclass(frozen=True)
class QueryTemplate:
    name: str
    body: Json
    defaults: Mapping[str, Any]

    @classmethod
    def load(cls, path: Path, overrides: Mapping[str, Any] | None = None) -> "QueryTemplate":
        """A search body, a bare query, or either under `source` with its `params`, as in a search template."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")
            parsed = _parse(path.read_text(encoding="utf-8-sig").replace("#$query##", "{{query}}"))
            wrapper = parsed.get("script", parsed)
            body = wrapper.get("source", parsed)
            body = _parse(body) if isinstance(body, str) else body
            ranking = (
                {key: body[key] for key in body if key not in REPLY_KEYS}
                if BODY_KEYS & set(body)
                else {"query": body}
            )
            names = set(_placeholders(ranking, ()))
            defaults = {**parsed.get("params", {}), **(overrides or {})}
        except (OSError, ValueError, AttributeError, TypeError, RecursionError) as error:
            raise UsageError(
                f"Cannot use the template {path}: {getattr(error, 'strerror', None) or error}"
            ) from None
        if not names & set(QUERY_NAMES):
            raise UsageError(f"The template {path} has no {{{{query}}}} where the user's text goes.")
        return cls(
            path.name,
            ranking,
            {name: value for name, value in defaults.items() if name in names - set(QUERY_NAMES)},
        )

    @property
    def boosts(self) -> dict[str, float]:
        """The numeric parameters that weigh something: after a `^`, or as a boost, weight or factor."""
        used = set(BOOST.findall(json.dumps(self.body)))
        return {
            name: value
            for name, value in self.defaults.items()
            if name in used and type(value) in (int, float)
        }

    @property
    def fields(self) -> dict[str, bool]:
        """The fields that its text queries name, and whether the shopper's text is searched for in each."""
        found: dict[str, bool] = {}
        for field, options in _text_queries(self.body):
            path = field.partition("^")[0]
            if "{{" not in path and path.partition(".")[0] not in self.body.get("runtime_mappings", ()):
                takes_text = not set(QUERY_NAMES).isdisjoint(_placeholders(options, ()))
                found[path] = found.get(path) or takes_text
        return found

    @property
    def most_hits(self) -> int | None:
        """A wrapping retriever refuses to give more than its window, and a wider one would rank differently."""
        for key in ("retriever", "rank"):
            for kind, options in self.body.get(key, {}).items():
                if kind == "rescorer":
                    rescorers = _listed(options.get("rescore", {}))
                    windows = [rescorer.get("window_size", DEFAULT_WINDOW) for rescorer in rescorers]
                elif kind in WINDOWED:
                    windows = [options.get("rank_window_size", DEFAULT_WINDOW)]
                else:
                    continue
                return min((window for window in windows if isinstance(window, int)), default=None)
        return None

    def render(self, request: Request, filters: Sequence[Json]) -> Json:
        values = {**self.defaults, **request.parameters, **dict.fromkeys(QUERY_NAMES, request.text)}
        body: Json = self._fill(self.body, values, ())
        if "retriever" in body:
            body["retriever"] = {
                kind: _with_filters(options, filters) for kind, options in body["retriever"].items()
            }
        if "knn" in body:
            body["knn"] = [_with_filters(search, filters) for search in _listed(body["knn"])]
        for search in body.get("sub_searches", ()):
            search["query"] = filtered(search["query"], filters)
        if "query" in body:
            body["query"] = filtered(body["query"], filters, match_needed=request.candidates is None)
        return body

    def _fill(self, node: Any, values: Mapping[str, Any], place: tuple[str, ...]) -> Any:
        if isinstance(node, dict):
            return {key: self._fill(child, values, (*place, key)) for key, child in node.items()}
        if isinstance(node, list):
            return [self._fill(child, values, place) for child in node]
        if not isinstance(node, str):
            return node

        def value(match: re.Match[str]) -> Any:
            found = values.get(match[1])
            if found is None or any(isinstance(part, dict | list) for part in _listed(found)):
                raise UsageError(
                    f"The template {self.name} needs a plain value for '{match[1]}'. Give it in the template's "
                    f"`params`, or for each query in a column named param_{match[1]}."
                )
            if isinstance(found, str) and place[-2:] in (
                ("query_string", "query"),
                ("simple_query_string", "query"),
            ):
                return TEXT_AS_SYNTAX.sub(lambda syntax: "\\" + syntax[0], re.sub("[<>]", " ", found))
            return found

        whole = PLACEHOLDER.fullmatch(node)
        return value(whole) if whole else PLACEHOLDER.sub(lambda match: str(value(match)), node)


def load_templates(settings: RetrievalSettings) -> list[QueryTemplate]:
    return [QueryTemplate.load(path) for path in (settings.template, settings.baseline) if path]


def _parse(text: str) -> Any:
    return json.loads(STRING_OR_BARE.sub(lambda m: m[1] or f'"{{{{{m[2] or m[3]}}}}}"', text))


def _placeholders(node: Any, place: tuple[str, ...]) -> Iterator[str]:
    if len(place) > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")
    if isinstance(node, dict):
        for key, child in node.items():
            if "{{" in key:
                raise ValueError(f"a placeholder may be a value, but not a key as in '{key}'")
            yield from _placeholders(child, (*place, key))
    elif isinstance(node, list):
        for child in node:
            yield from _placeholders(child, place)
    elif isinstance(node, str) and "{{" in node:
        if any(place[-len(code) :] == code for code in CODE_PLACES):
            raise ValueError("a placeholder in a script would run as code; pass it in the script's `params`")
        if "{{" in PLACEHOLDER.sub("", node) or "{{{" in node:
            raise ValueError(f"only plain placeholders such as {{{{query}}}} work, not '{node[:60]}'")
        yield from PLACEHOLDER.findall(node)


def _text_queries(node: Any) -> Iterator[tuple[str, Any]]:
    """Each field that a text query names, with that query's options."""
    for part in _listed(node):
        for key, child in part.items() if isinstance(part, dict) else ():
            if key in ONE_FIELD and isinstance(child, dict):
                yield from child.items()
            elif key in MANY_FIELDS and isinstance(child, dict):
                named = _listed(child.get("fields", child.get("default_field", [])))
                yield from ((str(field), child.get("query")) for field in named)
            elif key not in NO_TEXT_QUERIES:
                yield from _text_queries(child)


def _with_filters(options: Json, filters: Sequence[Json]) -> Json:
    return options | {"filter": [*_listed(options.get("filter", [])), *filters]} if filters else options


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
