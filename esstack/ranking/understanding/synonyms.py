"""Searches for the user's synonyms and abbreviations too."""

from collections.abc import Mapping, Sequence
from itertools import islice, product

from esstack.core import Request
from esstack.core.annotations import Synonym
from esstack.data.synonym_files import PHRASE_WORD, Phrase, phrase_of
from esstack.ranking.understanding.base import QueryRewriter

MOST_WORDINGS = 8


class Synonyms(QueryRewriter):
    name = "synonyms"

    def __init__(self, meanings: Mapping[Phrase, Sequence[str]]) -> None:
        super().__init__(meanings)
        self.meanings = meanings
        self._longest = max(map(len, meanings), default=0)

    def understand(self, request: Request) -> Request:
        text, choices, notes = request.text, [], []
        words, done = list(PHRASE_WORD.finditer(text)), 0
        for at, first in enumerate(words):
            # The longest phrase wins, as in Solr.
            for last in reversed(words[at : at + self._longest]) if first.start() >= done else ():
                typed = text[first.start() : last.end()]
                if others := self._alternatives(typed):
                    choices += [[text[done : first.start()]], others]
                    notes.append(f"'{typed}' as {' or '.join(map(repr, others))}")
                    done = last.end()
                    break
        if not notes:
            return request
        # Fewest changes first, so that every synonym has its turn before two are combined.
        picks = sorted(
            islice(product(*(range(len(choice)) for choice in choices)), MOST_WORDINGS**3),
            key=lambda pick: sum(map(bool, pick)),
        )
        main, *rest = (
            "".join(choice[at] for choice, at in zip(choices, pick, strict=True)) + text[done:]
            for pick in picks[:MOST_WORDINGS]
        )
        return self.changed(request, f"Read {', '.join(notes)}.", *map(Synonym, rest), text=main)

    def _alternatives(self, typed: str) -> list[str]:
        """What was typed comes first, unless a rule replaces it."""
        phrase = phrase_of(typed)
        meanings = self.meanings.get(phrase, ())
        others = [meaning for meaning in meanings if phrase_of(meaning) != phrase]
        return [typed] * (len(others) < len(meanings)) + others if others else []
