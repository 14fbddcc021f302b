"""A results folder as rows for Kibana, and the indices that hold them."""

from collections.abc import Sequence

from esstack.core.errors import ServerError
from esstack.evaluation.metrics import MAIN_METRIC, UNJUDGED
from esstack.evaluation.results import SHOWN, label_names
from esstack.evaluation.results_folder import SavedResults
from esstack.index.builds import count_documents, create_index, describe_indices, write_alias
from esstack.index.bulk import write_documents
from esstack.index.connection import Client
from esstack.index.mappings import load_mapping
from esstack.index.record import META_KEY
from esstack.index.requests import Json

PAGE = 500


def stage_documents(saved: SavedResults) -> list[Json]:
    return [
        _place(saved, stage["name"])
        | {name: stage[name] for name in ("latency_ms", "total_latency_ms", "fallback_rate")}
        # The dot of trec_eval's `P.10` would make an object.
        | {"metrics": {name.replace(".", "_"): value for name, value in stage["metrics"].items()}}
        for stage in saved.summary["stages"]
    ]


def query_documents(saved: SavedResults) -> list[Json]:
    judgments, documents = saved.judgments, []
    labels = label_names(judgments)
    for stage in saved.stage_names:
        run, place = saved.run(stage), _place(saved, stage)
        for query, entry in zip(judgments.queries, saved.entries, strict=True):
            titles, scores, grades = entry["titles"], entry["scores"], query.grades
            hits = [
                {
                    "rank": rank,
                    "id": id,
                    "title": titles.get(id, ""),
                    "label": labels.get(grades.get(id, -1), UNJUDGED),
                }
                for rank, id in enumerate(run.get(query.id, ())[:SHOWN], 1)
            ]
            documents.append(
                {
                    **place,
                    "query_id": query.id,
                    "query": query.text,
                    "locale": query.locale,
                    "tags": list(query.tags) or ["untagged"],
                    MAIN_METRIC: scores[stage],
                    "change": scores[stage] - scores[saved.stage_names[0]],
                    "losses": entry["losses"] if place["final"] else {},  # They explain the last score only.
                    "attainable": entry.get("attainable", 1.0),  # 0.2.0 did not record it.
                    "hits": hits,
                    # Kibana's tables take a list of objects apart, field by field.
                    "top_hits": "\n".join("{rank}. [{label}] {title}".format_map(hit) for hit in hits),
                }
            )
    return documents


def _place(saved: SavedResults, stage: str) -> Json:
    """Kibana sorts by the alphabet, so `step` starts with a number."""
    number = saved.stage_names.index(stage) + 1
    return {"stage": stage, "step": f"{number}. {stage}", "final": number == len(saved.stage_names)}


def check_ours(client: Client, index: str) -> None:
    for name, description in describe_indices(client, index).items():
        if name != index or description.get("mappings", {}).get("_meta") != _meta(index):
            raise ServerError(
                f"'{index}' exists, and esstack did not make it. Rename it or the results folder."
            )


def replace_index(client: Client, index: str, kind: str, documents: Sequence[Json]) -> None:
    """The caller has checked that the index is ours."""
    definition = load_mapping(f"kibana-{kind}")
    definition["mappings"]["_meta"] = _meta(index)
    client.indices.delete(index=index, ignore_unavailable=True)
    create_index(client, index, definition)
    for start in range(0, len(documents), PAGE):
        page = {str(id): document for id, document in enumerate(documents[start : start + PAGE], start)}
        for reason in write_documents(client, write_alias(index), page).rejected.values():
            raise ServerError(f"Elasticsearch rejected a document for {index}: {reason}.")
    if (stored := count_documents(client, index)) != len(documents):
        raise ServerError(f"{index} holds {stored} documents, not {len(documents)}. Run this again.")


def _meta(index: str) -> Json:
    return {META_KEY: {"kibana": index}}
