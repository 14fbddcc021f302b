"""The values of `llm_method`."""

from collections.abc import Callable

from esstack.models.llm.client import Llm
from esstack.ranking.llm.graded import Graded
from esstack.ranking.llm.listwise import Listwise
from esstack.ranking.llm.method import Method
from esstack.ranking.llm.reasoned import Reasoned
from esstack.settings import Settings

METHODS: dict[str, Callable[[Llm, Settings], Method]] = {
    "graded": Graded,
    "reasoned": Reasoned,
    "listwise": Listwise,
}
