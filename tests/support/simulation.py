"""Simulated judgments, and runs of known quality over them."""

import csv

import numpy as np

from esstack.core import JudgedQuery, Judgments
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import Scorer


class World:
    def __init__(self, queries, products=60, seed=0):
        self._random = np.random.default_rng(seed)
        self._grades = self._random.choice(4, (queries, products), p=[0.55, 0.15, 0.15, 0.15])
        self.grades = {
            f"q{q}": {f"p{p}": float(g) for p, g in enumerate(row)} for q, row in enumerate(self._grades)
        }
        self.queries = [JudgedQuery(id, id, grades) for id, grades in self.grades.items()]
        judgments = Judgments(self.queries)
        self.scorer = Scorer(judgments, choose_gains(judgments))

    def run(self, noise):
        order = np.argsort(-(self._grades + self._random.normal(0, noise, self._grades.shape)))
        return {query: [f"p{p}" for p in row] for query, row in zip(self.grades, order.tolist(), strict=True)}


def label_top(path, truth, count, out):
    """Fills in the first `count` rows of an exported file, as a person would."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows[:count]:
        row["grade"] = truth[row["query_id"]].get(row["product_id"], 0)
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return out
