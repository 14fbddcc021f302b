"""The rewriters that the settings ask for, in the order that they run."""

from collections.abc import Callable
from typing import Any

from esstack.core.settings import Settings
from esstack.core.settings.defaults import TextDefaults
from esstack.index.search_index import SearchIndex
from esstack.ranking.understanding.codes import Codes
from esstack.ranking.understanding.constraints import Constraints
from esstack.ranking.understanding.names import Names
from esstack.ranking.understanding.negation import Negations
from esstack.ranking.understanding.spelling import Spelling

# Constraints go before negation, which would take "no more than $20" for its own.
REWRITERS: dict[str, Callable[[SearchIndex], Any]] = {
    "spelling": Spelling,
    "constraints": lambda index: Constraints(index.fields),
    "codes": Codes,
    "names": Names,
    "negation": lambda index: Negations(),
}


def rewriters_for(index: SearchIndex, settings: Settings, choices: TextDefaults) -> list[Any]:
    chosen = {name: make(index) for name, make in REWRITERS.items() if name in choices.understand}
    rewriters = list(chosen.values())
    if settings.synonyms:
        from esstack.data.synonym_files import read_synonyms
        from esstack.data.tables.table import Dialect
        from esstack.ranking.understanding.synonyms import Synonyms

        meanings = read_synonyms(settings.synonyms, Dialect.of(settings, index.locales[0]))
        if "spelling" in chosen:  # An abbreviation in that file is no typing error.
            chosen["spelling"].exempt = {word for phrase in meanings for word in phrase}
        rewriters.insert(len(chosen.keys() & {"spelling", "constraints"}), Synonyms(meanings))
    if settings.llm_rewrite:
        from esstack.ranking.understanding.llm_rewriters import llm_rewriters

        rewriters += llm_rewriters(settings, settings.kind or index.kind)
    return rewriters
