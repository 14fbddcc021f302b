"""The scores of `ask`, as text."""

from collections.abc import Mapping
from typing import Any

from esstack.core.frames import aligned
from esstack.evaluation.report.formatting import evidence, headline

TITLES = {
    "precision": "Citation precision",
    "recall": "Citation recall",
    "f1": "Citation F1",
    "correct": "Correct",
}


def scores_text(scores: Mapping[str, Any]) -> str:
    protocol, systems = scores["protocol"], scores["systems"]
    count, used = protocol["questions"], [system["usage"] for system in systems]
    rows = [
        ["", *(system["name"] for system in systems)],
        *(
            [title, *(_with_interval(system, metric) for system in systems)]
            for metric, title in TITLES.items()
            if metric in systems[-1]["metrics"]
        ),
        ["Searches a question", *(f"{system['searches']:.1f}" for system in systems)],
        ["LLM calls a question", *(f"{system['calls'] / count:.1f}" for system in systems)],
        ["Tokens a question", *(f"{(u['input_tokens'] + u['output_tokens']) / count:,.0f}" for u in used)],
        ["Fallbacks", *(f"{sum(system['fallbacks'].values()):,}" for system in systems)],
    ]
    if used[-1]["cost"]:
        rows.append(["Cost per 1,000", *(f"{(u['cost'] or 0) * 1000 / count:,.2f}" for u in used)])
    notes = [
        f"{count:,} questions ({protocol['judged']:,} judged, {protocol['with_reference']:,} with a reference "
        f"answer), {protocol['llm']}, up to {protocol['steps']} searches of {protocol['read']} hits.",
        protocol["judgments"] and f"Judgments: {protocol['judgments']}",
        protocol["unasked"] and f"The budget ran out with {protocol['unasked']:,} questions left.",
        *(f"Fallbacks of ask: {n:,} x {reason}." for reason, n in systems[-1]["fallbacks"].items()),
    ]
    verdicts = [
        "\n".join(
            [
                f"{headline(facts, facts['against'], 'ask')}.",
                *evidence(facts | {"metric": TITLES[facts["metric"]]}),
            ]
        )
        for facts in scores["verdicts"]
    ]
    return "\n\n".join(["\n".join(filter(None, notes)), aligned(rows), *verdicts])


def _with_interval(system: Mapping[str, Any], metric: str) -> str:
    if metric not in system["metrics"]:
        return "-"
    low, high = system["intervals"][metric]
    return f"{system['metrics'][metric]:.3f} ({low:.2f}-{high:.2f})"
