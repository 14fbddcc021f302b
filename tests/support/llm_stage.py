"""Runs the LLM stage on a list of titles."""

from esstack.core import Product, Ranking, Request, Step
from esstack.models.llm.client import Llm
from esstack.ranking.llm.stage import LlmReranker

QUERY = "steel water bottle"
TITLES = ("Bottle cleaning brush", "Steel water bottle, 750 ml", "Plastic water bottle")


def rerank(stage, titles=TITLES, query=QUERY):
    """The stage's step. The products are p1, p2... in the incoming order."""
    products = {f"p{number}": Product(f"p{number}", title) for number, title in enumerate(titles, 1)}
    (ranking,) = stage.rerank([Request(query)], [Ranking((Step("hybrid", tuple(products)),), products)])
    return ranking.step("llm")


def llm_stage(settings):
    return LlmReranker(Llm(settings.llm, settings), settings)
