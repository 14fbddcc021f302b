"""The request that `export` hands out, and what that very request scores."""

import json
from dataclasses import dataclass
from typing import Any

from esstack.core import Judgments, Request
from esstack.evaluation.eval_set import EvalSet, Protocol
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.running import run_of
from esstack.index.requests import Json
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.native_request import NativeRequest

HITS = 10


@dataclass(frozen=True, repr=False)
class Export:
    index: str
    request: Json
    notes: list[str]
    scores: dict[str, float]
    """nDCG@10 of this very request and of the whole pipeline, if there are judgments."""

    def to_json(self) -> dict[str, Any]:
        return {"index": self.index, "request": self.request, "notes": self.notes, "ndcg@10": self.scores}

    def __repr__(self) -> str:
        comments = "".join(f"# {note}\n" for note in self.notes)
        return f"{comments}GET {self.index}/_search\n{json.dumps(self.request, indent=2, ensure_ascii=False)}"


def export(builder: PipelineBuilder, judgments: Judgments | None, query: str | None) -> Export:
    index, pipeline, native = builder.index, builder.without_llm(), NativeRequest(builder)
    notes, scores = native.notes, {}
    if left_out := [stage.name for stage in (*pipeline.rewriters, *pipeline.rerankers)]:
        notes.append(f"Left out, since they run in esstack: {', '.join(left_out)}.")
    if builder.settings.llm:
        notes.append("The LLM stage is left out too, also from the score of the whole pipeline.")
    if judgments:
        eval_set = EvalSet(index, judgments, Protocol())
        found = {
            id: list(index.search([(request, native.filled_in(request), HITS)])[0])
            for ((id, request),) in index.batches(eval_set.requests.items(), 1)
        }
        runs = {"request": found, "pipeline": run_of(pipeline, eval_set.requests)}
        scores = {name: float(eval_set.scorer.values(MAIN_METRIC, run).mean()) for name, run in runs.items()}
        notes.append(
            f"On {len(found):,} judged queries this request scores {scores['request']:.3f} nDCG@10, "
            f"and the whole pipeline {scores['pipeline']:.3f}."
        )
    else:
        notes.append("There are no judgments, so this request was not scored. Name some with --judgments.")
    source = {"_source": {"excludes": list(index.internal_fields)}} if index.internal_fields else {}
    body = native.filled_in(Request(query)) if query else native.body
    return Export(index.name, {"size": HITS, **source, **body}, notes, scores)
