"""Other ways to type a text, drawn by a seeded generator. Each gives None where it does not apply."""

import re

from wordfreq import zipf_frequency

# Written here, and not taken from the product, so that its own table is put to the test.
UNIT_SPELLINGS = [
    ["inch", "inches", '"', "in"], ["ft", "feet", "foot", "'"], ["oz", "ounce", "ounces"],
    ["lb", "lbs", "pound", "pounds"], ["gb"], ["tb"], ["mah"], ["mm"], ["cm"], ["ml"], ["w", "watt", "watts"],
    ["v", "volt"], ["qt", "quart"], ["gallon", "gal"], ["pack", "pk"], ["piece", "pc", "pcs"],
]  # fmt: skip
SPELLINGS_OF = {spelling: spellings for spellings in UNIT_SPELLINGS for spelling in spellings}
AMOUNT = re.compile(rf"(?<![\w.])(\d+(?:\.\d+)?)[ -]?({'|'.join(SPELLINGS_OF)})(?![\w'\"])(?! ?\d)")
# Such as wh-1000xm5: it begins with a letter, and has six characters or more, three of them digits.
CODE = re.compile(r"(?<![\w./-])(?=(?:[a-z./-]*\d){3})(?=[\w./-]{6})[a-z][a-z\d]*(?:[-./][a-z\d]+)*")
SIZE = re.compile(r"(?<![\w.])(\d+) ?x ?(\d+)(?![\w.])")


def joined(text, draw):
    words = text.split()
    places = [
        at for at in range(len(words) - 1) if all(w.isalpha() and len(w) > 2 for w in words[at : at + 2])
    ]
    if not places:
        return None
    at = draw.choice(places)
    return " ".join([*words[:at], words[at] + words[at + 1], *words[at + 2 :]])


def split(text, draw):
    """Into two words of the language, as "head phones" is."""
    cuts = [
        word.start() + at
        for word in re.finditer(r"\b[a-z]{6,}\b", text)
        for at in range(3, len(word[0]) - 2)
        if min(zipf_frequency(half, "en") for half in (word[0][:at], word[0][at:])) > 3
    ]
    if not cuts:
        return None
    at = draw.choice(cuts)
    return text[:at] + draw.choice(" -") + text[at:]


def units_respelt(text, draw):
    def other(match, options):
        return draw.choice([option for option in options if option != match[0]])

    def amount(match):
        units = SPELLINGS_OF[match[2]]
        return other(match, [match[1] + gap + u for u in units for gap in ("", " ")[: 1 + u.isalpha()]])

    changed = SIZE.sub(
        lambda m: other(m, [m[1] + times + m[2] for times in ("x", " x ")]), AMOUNT.sub(amount, text)
    )
    return changed if changed != text else None


def last_word_cut(text, draw):
    """At least half of it stays, and at least three letters."""
    last = re.search(r"\b[a-z]{5,}$", text)
    return last and text[: last.start() + draw.randrange(max(3, (len(last[0]) + 1) // 2), len(last[0]))]


def code_cut(text, draw):
    """Without its last character or two, or without its separators, or with spaces for them."""
    codes = CODE.findall(text)
    if not codes:
        return None
    code = draw.choice(codes)
    forms = {code[:-1], code[:-2], re.sub("[-_./]", "", code), re.sub("[-_./]", " ", code)} - {code}
    return text.replace(code, draw.choice(sorted(form.strip("-_./") for form in forms)))


REWRITES = {
    "joined": joined,
    "split": split,
    "units respelt": units_respelt,
    "last word cut": last_word_cut,
    "code cut": code_cut,
}
