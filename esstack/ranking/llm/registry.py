"""The values of `llm_method`."""

from collections.abc import Callable

from esstack.core.settings import Settings
from esstack.models.llm.client import Llm
from esstack.ranking.llm.graded import Graded
from esstack.ranking.llm.listwise import Listwise
from esstack.ranking.llm.method import LlmMethod
from esstack.ranking.llm.reasoned import Reasoned

METHODS: dict[str, Callable[[Llm, Settings], LlmMethod]] = {
    "graded": Graded,
    "reasoned": Reasoned,
    "listwise": Listwise,
}
