"""`reasoned`: as `graded`, but the model first says why, and that trace is kept."""

from esstack.ranking.llm.graded import Graded


class Reasoned(Graded):
    question = (
        "In one or two sentences, say what the query asks for and whether the product is that. "
        "Then answer with the grade: {grades}."
    )
    reasoning_tokens = 100
