"""Expected failures. Each message names the cause and, where there is one, the fix."""

import importlib
import traceback
from pathlib import Path
from types import ModuleType
from typing import Self


class EsstackError(Exception):
    """A failure that the user can act on; the command line prints it without a traceback."""

    def __init__(self, message: str, *, loggable: str = "") -> None:
        """`loggable` is the message without anything that could quote a query."""
        super().__init__(message)
        self.loggable = loggable

    @classmethod
    def impersonal(cls, message: str) -> Self:
        """One whose whole message may be logged."""
        return cls(message, loggable=message)


class UsageError(EsstackError):
    """An argument or a setting is wrong."""


class DataError(EsstackError):
    """A catalogue, judgment or run file cannot be read as it is."""


class NoJudgmentsError(DataError):
    """The index has none stored, and none were named."""


class OutputError(EsstackError):
    """A file cannot be written."""


class ServerError(EsstackError):
    """Elasticsearch cannot be started or reached, or it refused a request."""

    passing = False
    """Trying again may help."""


class ModelError(EsstackError):
    """A model cannot be fetched, loaded or used."""


class BudgetError(EsstackError):
    """The language models have spent `llm_budget`."""


LOAD_FAILURES = (OSError, ValueError, RuntimeError, AssertionError, ImportError)


def cannot_load(model: str, error: Exception) -> ModelError:
    cause = str(error).strip().partition("\n")[0]
    return ModelError(
        f"Cannot load {model}: {cause} Check the name. A first use needs huggingface.co; without a network, "
        "name a folder that holds the model."
    )


def for_the_log(error: BaseException) -> str:
    """A service keeps no query, and any message may quote one. So by default this tells only what failed where."""
    if isinstance(error, EsstackError) and error.loggable:
        return error.loggable
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = "".join(f", in {frame.name} ({Path(frame.filename).name}:{frame.lineno})" for frame in frames)
    return f"{type(error).__name__}{cause}{places}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of esstack's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EsstackError(
            f"This needs esstack's '{extra}' extra ({error}). In the checkout, run: pip install '.[{extra}]'"
        ) from error
