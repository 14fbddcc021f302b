"""The card in a trained model's folder, which also remembers the queries that the model has seen."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from esstack.core.errors import ModelError
from esstack.core.files import fingerprint

FORMAT = 1
CARD_FILE = "card.json"


def query_key(text: str) -> str:
    """A hash, so that a model can be shared without its queries."""
    return fingerprint(" ".join(text.casefold().split()))


def read_card(model: Path | str) -> dict[str, Any]:
    """Empty for a model that esstack did not train."""
    path = Path(model) / CARD_FILE
    try:
        card = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {error}") from None
    return card if isinstance(card, dict) and "trained_queries" in card else {}


def trained_queries(models: Iterable[Path | str | None]) -> set[str]:
    return {key for model in models if model for key in read_card(model).get("trained_queries", ())}
