"""Expected failures. Each message names the cause and, where there is one, the fix."""

import importlib
from types import ModuleType


class EsstackError(Exception):
    """A failure that the user can act on; the command line prints it without a traceback."""


class UsageError(EsstackError):
    """An argument or a setting is wrong."""


class DataError(EsstackError):
    """A catalogue, judgment or run file cannot be read as it is."""


class NoJudgmentsError(DataError):
    """The index has none stored, and none were named."""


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


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of esstack's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EsstackError(
            f"This needs esstack's '{extra}' extra ({error}). In the checkout, run: pip install '.[{extra}]'"
        ) from error
