"""Maps a locale to its language, and a language to its analysis."""

import re

from esstack.core.errors import UsageError

ESCI_LOCALES = {"us": "en", "jp": "ja"}

# ISO 639-1 code to Elasticsearch's analyzer. Snowball's stemmers go by the same names.
LANGUAGE_NAMES = {
    "ar": "arabic", "bg": "bulgarian", "bn": "bengali", "ca": "catalan", "cs": "czech", "da": "danish",
    "de": "german", "el": "greek", "en": "english", "es": "spanish", "et": "estonian", "eu": "basque",
    "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish", "gl": "galician", "hi": "hindi",
    "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian", "ja": "cjk", "ko": "cjk",
    "lt": "lithuanian", "lv": "latvian", "nb": "norwegian", "nl": "dutch", "no": "norwegian",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish", "th": "thai",
    "tr": "turkish", "zh": "cjk",
}  # fmt: skip


def language_of(locale: str) -> str:
    """`us`, `en` and `en-GB` are all `en`."""
    match = re.fullmatch(r"([a-z]{2})([-_][a-z0-9]{2,8})*", locale.lower())
    if not match:
        raise UsageError(f"'{locale}' is not a locale. Use us, es, jp or a two-letter language code like de.")
    return ESCI_LOCALES.get(match[1], match[1])
