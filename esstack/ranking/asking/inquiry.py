"""What came of one question."""

from dataclasses import asdict, dataclass
from typing import Any

from esstack.core import Product, Usage


@dataclass(frozen=True)
class Search:
    query: str
    read: tuple[Product, ...]
    """Its best hits, without those that an earlier search found."""
    kept: tuple[Product, ...]
    """Those of them that the model found helpful, the most helpful first."""


@dataclass(frozen=True)
class Inquiry:
    question: str
    answer: str | None
    """None if nothing helpful was found, or the model's reply failed."""
    citations: tuple[Product, ...]
    """The documents that the answer was written from. They come from the searches, never from a reply."""
    searches: tuple[Search, ...]
    stopped: str
    """Why there was no further search."""
    fallbacks: tuple[str, ...]
    calls: int
    usage: Usage

    def to_json(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "answer": self.answer,
            "citations": [{"id": document.id, "title": document.label} for document in self.citations],
            "searches": [
                {"query": s.query, "read": [d.id for d in s.read], "kept": [d.id for d in s.kept]}
                for s in self.searches
            ],
            "stopped": self.stopped,
            "fallbacks": list(self.fallbacks),
            "calls": self.calls,
            "usage": asdict(self.usage),
        }
