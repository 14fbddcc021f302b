"""Turns shop text, HTML and all, into plain text."""

import re

from selectolax.lexbor import LexborHTMLParser

BLOCK_TAGS = "br|p|div|li|ul|ol|dl|dt|dd|h[1-6]|hr|table|thead|tbody|tr|td|th|blockquote|section|center|pre"
BLOCK_TAGS += "|article|aside|header|footer|figure|figcaption|caption|colgroup|details|summary"
OTHER_TAGS = "a|b|i|u|s|em|strong|span|font|sup|sub|small|big|img|style|script|html|head|body|meta|iframe|o:p"
OTHER_TAGS += "|picture|source|video|button|svg|path|col|mark|del|ins|code|label|noscript|link"
TAG = rf"/?(?:{BLOCK_TAGS}|{OTHER_TAGS})(?:\s*/?>|\s+[\w:-]+\s*=)|\w+\s+[\w:-]+=[\"']|!--"
ENTITY = r"#?\w{1,10};"

MARKUP = re.compile(rf"<(?:{TAG})|&{ENTITY}", re.IGNORECASE)
# "<Pack of 2>" and "black&notebook" are text, though an HTML parser would eat them.
LOOKALIKE = re.compile(rf"<(?!{TAG})|&(?!{ENTITY})", re.IGNORECASE)
BLOCK_START = re.compile(rf"(?=</?(?:{BLOCK_TAGS})\b)", re.IGNORECASE)


def clean(text: str | None) -> str:
    if not text:
        return ""
    if ("<" in text or "&" in text) and MARKUP.search(text):
        escaped = LOOKALIKE.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", text)
        page = LexborHTMLParser(BLOCK_START.sub(" ", escaped.replace("\\n", " ")))
        whole = page.text()
        page.strip_tags(["script", "style"])
        visible = page.text()
        # A value that is nothing but a script was meant as text.
        text = visible if visible.strip() or not whole.strip() else text
    return " ".join(text.split())
