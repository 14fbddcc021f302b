"""Results as plain text."""

from collections.abc import Mapping
from typing import Any

from esstack.core.frames import Record, text_table

Table = list[list[str]]
"""The first row is the header."""


def metric_title(name: str) -> str:
    family, at, cut_off = name.partition("@")
    titles = {"ndcg": "nDCG", "mrr": "MRR", "map": "MAP", "recall": "Recall", "judged": "Judged", "p": "P"}
    return titles.get(family, family) + at + cut_off


def stage_table(summary: Mapping[str, Any]) -> Table:
    return text_table([_stage_row(stage) for stage in summary["stages"]])


def _stage_row(stage: Mapping[str, Any]) -> Record:
    main, *others = stage["metrics"]
    return {
        "Stage": stage["name"],
        metric_title(main): f"{stage['metrics'][main]:.3f}",
        "95% interval": "{:.3f}-{:.3f}".format(*stage["intervals"][main]),
        **({"By traffic": f"{stage['weighted'][main]['mean']:.3f}"} if stage["weighted"] else {}),
        **{metric_title(name): f"{stage['metrics'][name]:.3f}" for name in others},
        **{f"{percentile} ms": f"{time:,.1f}" for percentile, time in stage["latency_ms"].items()},
        "Total p50": f"{stage['total_latency_ms']['p50']:,.1f}",
        "Fallbacks": f"{stage['fallback_rate']:.1%}",
        **_cost(stage),
    }


def _cost(entry: Mapping[str, Any]) -> Record:
    """A further column, if the user has priced an LLM."""
    cost = entry.get("cost_per_1000_queries")
    return {} if cost is None else {"Cost/1,000 queries": f"{cost:,.3f}"}


def verdict_table(summary: Mapping[str, Any]) -> Table:
    rows = [
        {
            "Stage": stage["name"],
            "Against": other,
            "Verdict": facts["verdict"]
            + f" ({other} finds nothing)" * facts["a_is_broken"]
            + " (unjudged hits)"
            * (facts["unjudged_could_reverse"] and facts["interval"][0] * facts["interval"][1] > 0),
            "Difference": f"{facts['difference']:+.3f}",
            "95% interval": "{:+.3f} to {:+.3f}".format(*facts["interval"]),
            "p (Holm)": f"{facts['p_value']:.2g}",
            "Win/tie/loss": f"{facts['wins']}/{facts['ties']}/{facts['losses']}",
            "Judged only": f"{facts['judged_only'][1] - facts['judged_only'][0]:+.3f}",
        }
        for stage in summary["stages"]
        for other, facts in stage["against"].items()
    ]
    return text_table(rows)


def rewriter_table(summary: Mapping[str, Any]) -> Table:
    """nDCG@10 on the queries that each changed."""
    rows = [
        {
            "Rewriter": row["name"],
            "Queries changed": f"{row['queries']:,}",
            "Without": f"{row['without']:.3f}" if row["queries"] else None,
            "With": f"{row['with']:.3f}" if row["queries"] else None,
            "Difference": f"{row['difference']:+.3f}" if row["queries"] else None,
            "95% interval": "{:+.3f} to {:+.3f}".format(*row["interval"]) if row["queries"] else None,
            "Mean ms": f"{row['mean_ms']:,.1f}",
            "Fallbacks": f"{sum(row['fallbacks'].values()):,}",
            **_cost(row),
        }
        for row in summary.get("rewriters", ())
    ]
    return text_table(rows) if rows else []


def label_table(summary: Mapping[str, Any]) -> Table:
    stages = summary["stages"]
    rows = [[s["name"], *(f"{share:.0%}" for share in s["labels_top10"].values())] for s in stages]
    return [["Top 10", *stages[0]["labels_top10"]], *rows]


def protocol_text(protocol: Mapping[str, Any]) -> str:
    parts = [f"{protocol['queries']:,} judged queries"]
    if "products" in protocol:
        source = (
            "retrieved from" if protocol["candidates"] == "retrieved" else "each ranking its judged list, of"
        )
        parts[0] += f", {source} {protocol['products']:,} products"
    parts += [f"gains {protocol['gains']}", f"relevant from grade {protocol['lowest_relevant_grade']:g}"]
    optional = {
        "mrr_cutoff": "MRR to rank {}",
        "unjudged_queries": "{} queries without judgments left out",
        "missing_products": "{} judged ids are not in the index",
        "trained_queries": "a model was trained on {} of these queries, which flatters it",
        "filters": "filters {} (relevant products that they exclude count as missed)",
        "fusion": "fusion: {}",
        "judgments": "judgments: {}",
    }
    parts += [text.format(protocol[key]) for key, text in optional.items() if protocol.get(key)]
    parts += [
        f"{count:,} of the {protocol['labels']:,} labels are model labels, by {model}"
        for model, count in protocol.get("model_labels", {}).items()
    ]
    if protocol.get("judge_is_reranker"):
        parts.append(f"{protocol['judge_is_reranker']} both reranks and judges, which flatters its stage")
    return f"Protocol: {'; '.join(parts)}."


def stage_notes(summary: Mapping[str, Any]) -> list[str]:
    notes, apart = [], summary["diagnosis"]["unattainable"]
    if matches := summary.get("matches"):
        notes.append(
            "The matches, which totals, facets and sorting count, have a precision of {precision:.2f} and a recall of "
            "{recall:.2f}. The zero-result rate is {zero_result_rate:.1%}.".format(**matches)
        )
    if apart["share"] >= 0.0005:
        notes.append(
            f"No ranking can score above {1 - apart['share']:.3f}: relevant products are not in the index, are "
            f"filtered out or were never judged. For {len(apart['queries']):,} of the queries there is none to find."
        )
    for stage in summary["stages"]:
        name, usage = stage["name"], stage["usage"]
        if stage["empty_queries"]:
            notes.append(f"{name} found nothing for {stage['empty_queries']} of the queries, which scores 0.")
        if stage["fallbacks"]:
            reasons = ", ".join(f"{reason} ({count})" for reason, count in stage["fallbacks"].items())
            notes.append(f"{name} kept the incoming order: {reasons}.")
        if stage["repeats"]:
            scores = ", ".join(f"{score:.3f}" for score in stage["repeats"]["ndcg@10"])
            notes.append(
                f"{name} scored {scores} in repeated runs (deviation {stage['repeats']['deviation']:.4f})."
            )
        if usage["input_tokens"]:
            notes.append(
                f"{name} read {usage['input_tokens']:,} tokens and wrote {usage['output_tokens']:,}."
            )
    return notes
