"""What reasoning models write before they answer."""

import re

THOUGHT = r"(?:think|thinking|thought|reasoning)"
END_OF_THOUGHT = re.compile(rf"</{THOUGHT}>|\[/THINK\]", re.IGNORECASE)
START_OF_THOUGHT = re.compile(rf"<{THOUGHT}>|\[THINK\]", re.IGNORECASE)


def without_thoughts(reply: str) -> str:
    """Drops the text in think tags, closed or not."""
    return START_OF_THOUGHT.split(END_OF_THOUGHT.split(reply)[-1])[0]
