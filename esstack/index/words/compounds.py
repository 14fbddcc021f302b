"""Splits the compounds of German, Dutch and the Nordic languages, by the frequency of their parts."""

from esstack.core.dictionary import zipf

# What may stand between two parts, as the s in Arbeitshose.
LINKS = {
    "de": ("s", "es", "n", "en", "e", "er"),
    "nl": ("s", "e", "en"),
    "da": ("s", "e"),
    "nb": ("s", "e"),
    "no": ("s", "e"),
    "sv": ("s",),
    "is": ("s", "a"),
    "fi": ("n",),
}
SHORTEST_PART, LONGEST_WORD = 3, 60
# On Zipf's scale. A short string is easily a word by chance.
RAREST_PART = {3: 3.3, 4: 3.0, 5: 2.6}
RAREST_LONG_PART, COMMONEST_HEAD = 2.0, 5.9
LOST_ITS_PARTS = 4.2
"""A word this common, such as Fahrrad, is no longer read as a compound."""


def compound_parts(word: str, language: str) -> list[str]:
    """Kinderfahrradhelm gives kinder, fahrradhelm, fahrrad and helm. Most words give nothing."""
    if language not in LINKS or len(word) > LONGEST_WORD or zipf(word, language) >= LOST_ITS_PARTS:
        return []
    halves = _halves(word, language)
    long_ones = (half for half in halves if len(half) > 2 * SHORTEST_PART + 1)
    return [*halves, *(part for half in long_ones for part in compound_parts(half, language))]


def _halves(word: str, language: str) -> tuple[str, ...]:
    """As Koehn and Knight split: into parts that are on average more frequent than the whole."""
    cuts = [
        (first, word[at:])
        for at in range(SHORTEST_PART, len(word) - 1)
        for first in {word[:at].removesuffix(link) for link in ("", *LINKS[language])}
    ]
    cuts = [(first, rest) for first, rest in cuts if _is_part(first, language)]
    of_two = [
        ((zipf(first, language) + zipf(rest, language)) / 2, first, rest)
        for first, rest in cuts
        if _is_part(rest, language) and zipf(rest, language) < COMMONEST_HEAD
    ]
    if of_two:
        frequency, *halves = max(of_two)
        return tuple(halves) if frequency > zipf(word, language) - 0.2 else ()
    longest_first = sorted(cuts, key=lambda cut: (-len(cut[0]), cut))
    return next(
        (cut for cut in longest_first if len(cut[0]) > SHORTEST_PART and _halves(cut[1], language)), ()
    )


def _is_part(word: str, language: str) -> bool:
    letters = len(word) + (not word.isascii())  # Öl and æg are words, where two plain letters rarely are.
    rarest = RAREST_PART.get(letters, RAREST_LONG_PART)
    return letters >= SHORTEST_PART and zipf(word, language) >= rarest
