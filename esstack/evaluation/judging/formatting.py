"""What a judge did, and how it compares with people, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from esstack.core.frames import aligned, printable, text_table
from esstack.evaluation.report.tables import metric_title

Facts = Mapping[str, Any]
ADVICE = (
    (0.6, "The judge agrees well with people."),
    (0.4, "The judge agrees moderately: enough for large differences, not for close ones."),
    (0.2, "The judge agrees only weakly. Try a stronger model, or examples from your own catalogue."),
    (-2.0, "The judge is hardly better than chance. Do not decide on its labels; try a stronger model."),
)
ONE_SIDED = 0.9
SLICES_SHOWN = 6


def labelled_text(facts: Facts) -> str:
    lines = [
        f"{facts['judge']} labelled {facts['labelled']:,} pairs into {facts['out']}. Of the {facts['pairs']:,} "
        f"pairs of {facts['queries']:,} queries, {facts['known']:,} had a label already."
    ]
    if facts["labelled"]:
        lines.append(", ".join(f"{name} {count:,}" for name, count in facts["grades"].items()) + ".")
    if facts["labelled"] >= 50 and max(facts["grades"].values()) > ONE_SIDED * facts["labelled"]:
        lines.append(
            "Nearly all labels are the same, so they can hardly tell stages apart. Calibrate the judge."
        )
    if facts["empty_queries"]:
        lines.append(f"{facts['empty_queries']:,} queries found nothing, so they have no labels.")
    lines += _run_notes(facts)
    if facts["remaining"]:
        lines.append(f"{facts['remaining']:,} pairs are left. Run this again to go on.")
    if facts["blind"]:
        lines.append(
            f"Have people fill in grades ({facts['scale']}) in {facts['blind']}, then pass it as --judgments "
            "to `esstack judge --calibrate`."
        )
    lines.append(
        f"Pass {facts['out']} as --judgments to evaluate, compare or tune, beside any that you have."
    )
    return "\n".join(lines)


def calibration_text(facts: Facts) -> str:
    head = [
        f"{facts['judge']} against {facts['people']}: {facts['pairs']:,} pairs of {facts['queries']:,} queries.",
        f"The same label for {facts['agreement']:.0%}. Cohen's kappa is {_estimate(facts, 'kappa')}; weighted by "
        f"distance, {_estimate(facts, 'weighted_kappa')}.",
        _advice(facts["weighted_kappa"]),
    ]
    rows = [[name, *map(str, row)] for name, row in zip(facts["labels"], facts["confusion"], strict=True)]
    apart = [
        [printable(pair["query"][:30]), printable(pair["title"][:50]), pair["people"], pair["judge"]]
        for pair in facts["disagreements"]
    ]
    blocks = [
        "\n".join(head),
        aligned([["People \\ judge", *facts["labels"]], *rows]),
        "\n".join(_biases(facts)),
        _agreement_table("Juror", list(facts["jurors"].items())) if len(facts["jurors"]) > 1 else "",
        _agreement_table("Slices that agree least", list(facts["slices"].items())[:SLICES_SHOWN]),
        _stage_order(facts["stage_order"]),
        aligned([["Furthest apart", "", "People", "Judge"], *apart], 4) if apart else "",
        "\n".join(_run_notes(facts)),
    ]
    return "\n\n".join(filter(None, blocks))


def _advice(weighted_kappa: float | None) -> str:
    if weighted_kappa is None:
        return "Both gave one label throughout, which tells nothing. Calibrate on more pairs."
    return next(text for least, text in ADVICE if weighted_kappa >= least)


def _biases(facts: Facts) -> list[str]:
    middle, mean = facts["central_tendency"]["middle_share"], facts["central_tendency"]["mean_grade"]
    lines = [f"Leniency: the judge's mean grade is {mean['judge']:.2f}, people's {mean['people']:.2f}."]
    if len(facts["labels"]) > 2:
        lines.append(
            f"Central tendency: {middle['judge']:.0%} of its labels are neither best nor worst, against "
            f"{middle['people']:.0%} of people's."
        )
    if not (bias := facts["position_bias"]):
        return [*lines, "Position bias: unknown, as it needs --repeats 2 or more."]
    return [
        *lines,
        f"Position bias: a label's probability moves by {bias['first']:+.2f} when it is listed first, and by "
        f"{bias['last']:+.2f} when last. Another order changes {bias['changed']:.0%} of the labels.",
    ]


def _stage_order(order: Facts | None) -> str:
    if order is None:
        return "Order of the stages: unknown, as it needs two stages that find several labelled products a query."
    rows = [[name, f"{by['people']:.3f}", f"{by['judge']:.3f}"] for name, by in order["scores"].items()]
    lines = [
        aligned(
            [[f"{metric_title(order['metric'])} on {order['queries']:,} queries", "People", "Judge"], *rows]
        ),
        f"Both order {order['alike']} of {order['alike'] + len(order['swapped'])} pairs of stages alike.",
    ]
    lines += [
        "People put {} clearly above {}, and the judge does not.".format(*swap["stages"])
        for swap in order["swapped"]
        if swap["clear_to_people"]
    ]
    if order["swapped"] and len(lines) == 2:
        lines.append("People's labels cannot tell the others apart either.")
    return "\n".join(lines)


def _agreement_table(title: str, groups: Sequence[tuple[str, Facts]]) -> str:
    rows = [
        {
            title: printable(name[:60]),
            "Pairs": f"{of['pairs']:,}",
            "Same": f"{of['agreement']:.0%}",
            "Kappa": _number(of["kappa"]),
            "Weighted": _number(of["weighted_kappa"]),
        }
        for name, of in groups
    ]
    return aligned(text_table(rows)) if rows else ""


def _run_notes(facts: Facts) -> list[str]:
    usage, notes = facts["usage"], []
    if facts["calls"]:
        cost = "" if usage["cost"] is None else f", for {usage['cost']:.4g} at your prices"
        notes.append(
            f"{facts['calls']:,} calls, {facts['cached_calls']:,} of them from the cache. The others read "
            f"{usage['input_tokens']:,} tokens and wrote {usage['output_tokens']:,}{cost}."
        )
    if facts["failed"]:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in facts["failures"].items())
        notes.append(f"{facts['failed']:,} pairs got no label: {reasons}.")
    if facts["missing_products"]:
        notes.append(f"{facts['missing_products']:,} products are not in the index, or have no text to send.")
    return [*notes, *filter(None, [facts["stopped"]])]


def _estimate(facts: Facts, name: str) -> str:
    interval = facts[f"{name}_interval"]
    return _number(facts[name]) + (" (95% interval {:.2f} to {:.2f})".format(*interval) if interval else "")


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
