"""Verdicts and comparisons in words."""

import re
from collections.abc import Mapping
from typing import Any

from esstack.core.frames import aligned
from esstack.evaluation.report.tables import (
    label_table,
    metric_title,
    protocol_text,
    rewriter_table,
    stage_notes,
    stage_table,
    verdict_table,
)

Facts = Mapping[str, Any]
"""A verdict as JSON."""


def headline(facts: Facts, a: str, b: str) -> str:
    if facts["a_is_broken"]:
        return f"No verdict: {a} finds nothing for {facts['empty_share'][0]:.0%} of the queries, so mend that first"
    if facts["verdict"] == "undecided":
        return f"Undecided: these judgments cannot tell {b} from {a}"
    return f"{b} is {facts['verdict']} than {a}"


def capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def overall(summary: Mapping[str, Any]) -> tuple[str, Facts | None]:
    """The last stage against the first."""
    first, last = summary["stages"][0]["name"], summary["stages"][-1]
    facts = last["against"].get(first)
    names = "your present query" if first == "baseline" else first.upper(), "the full stack"
    return capitalised(headline(facts, *names)) if facts else f"The only stage is {first}", facts


def evidence(facts: Facts) -> list[str]:
    low, high = facts["interval"]
    metric = metric_title(facts["metric"])
    corrected = f", corrected for {facts['tests']} tests" if facts["tests"] > 1 else ""
    sentences = [
        f"{'With unjudged hits as 0, ' * facts['estimated']}{metric} goes from {facts['a']:.3f} to {facts['b']:.3f}; "
        f"{facts['wins']:,} queries gain, {facts['ties']:,} tie and {facts['losses']:,} lose.",
        f"The {'estimated ' * facts['estimated']}difference is {facts['difference']:+.3f} "
        f"(95% interval {low:+.3f} to {high:+.3f}, p = {facts['p_value']:.2g}{corrected}).",
    ]
    if traffic := facts["by_traffic"]:
        sentences.append(f"Weighted by traffic, it is {traffic['difference']:+.3f}.")
    if facts["estimated"]:
        sentences.append(
            "The estimate takes the hits that are still unjudged to be like those that were just labelled."
        )
    if facts["unjudged_could_reverse"]:
        shares, scores = facts["unjudged_share"], facts["judged_only"]
        sentences.append(
            f"Unjudged hits ({shares[0]:.0%} and {shares[1]:.0%} of the top) could plausibly reverse that. "
            f"On judged hits alone, {metric} goes from {scores[0]:.3f} to {scores[1]:.3f}."
        )
    elif facts["verdict"] == "undecided" and facts["detectable"] and not facts["a_is_broken"]:
        sentences.append(
            f"These queries would reliably show a difference of {facts['detectable']:.3f} or more."
        )
    return sentences


def results_text(summary: Mapping[str, Any]) -> str:
    title, facts = overall(summary)
    blocks = [
        "\n".join([protocol_text(summary["protocol"]), *stage_notes(summary)]),
        aligned(label_table(summary)),
        aligned(verdict_table(summary), 3) if len(summary["stages"]) > 1 else "",
        aligned(rewriter_table(summary)),
        "\n".join(summary["advice"]),
        _conclusion(title, facts) if facts else "",
        aligned(stage_table(summary)),
    ]
    return "\n\n".join(filter(None, blocks))


def _conclusion(title: str, facts: Facts) -> str:
    if facts["a_is_broken"]:
        return f"{title}."
    gain = "{}: {:+.3f} nDCG@10 ({:+.3f} to {:+.3f}).".format(title, facts["difference"], *facts["interval"])
    return " ".join([gain, *reservations(facts)])


def reservations(facts: Facts) -> list[str]:
    """What speaks against a system that wins on the mean."""
    return (
        [f"But {'; and '.join(facts['regressions'])}."]
        if facts["regressions"] and facts["difference"] >= 0
        else []
    )


def _gate(facts: Facts) -> str:
    """It never says that nothing was lost, unless nothing was."""
    if reasons := [*facts["regressions"], *facts["match_regressions"], *facts["broken_budgets"]]:
        doubt = facts["regressions"] and facts["unjudged_could_reverse"] and facts["difference"] < 0
        return (
            f"The gate fails: {'; '.join(reasons)}."
            + " Only labels for B's unjudged hits can clear it." * bool(doubt)
        )
    if not (facts["wins"] or facts["losses"]):
        return "The gate passes: no query's score differs."
    fall = f": the fall of {-facts['difference']:.3f} could be chance" if facts["difference"] < 0 else ""
    return (
        f"The gate passes{fall}. A loss of {facts['detectable']:.3f} or more would be caught four times in five"
        f"{', were all hits judged' * facts['unjudged_could_reverse']}."
    )


def comparison_text(facts: Facts, *, gate: bool = False, markdown: bool = False) -> str:
    plain = _as_markdown_text if markdown else str
    title = headline(facts, "A", "B")
    blocks = [
        f"**{title}**" if markdown else f"{title}.",
        f"A: {plain(facts['names'][0])}  \nB: {plain(facts['names'][1])}",
    ]
    notes = evidence(facts)
    if gate:
        blocks.insert(0 if facts["regressed"] else 1, f"**{_gate(facts)}**" if markdown else _gate(facts))
    else:
        notes += [f"{capitalised(loss)}." for loss in facts["match_regressions"]]
        notes += [*reservations(facts), *(f"Budget broken: {budget}." for budget in facts["broken_budgets"])]
    if facts["pairs_file"] and not facts["pairs"]:
        notes.append(f"There is nothing to label, so {plain(facts['pairs_file'])} lists no pairs.")
    elif facts["pairs_file"]:
        notes.append(
            f"Fill in grades ({facts['scale']}) from the top of {plain(facts['pairs_file'])} "
            f"({facts['pairs']:,} pairs; the first "
            "third often settles it), and pass that file as a further --judgments. "
            "`esstack judge --pairs FILE` has a model label them."
        )
    elif facts["unjudged_could_reverse"]:
        notes.append("--export FILE writes the pairs to label.")
    if facts["same_evaluation"] and facts["verdict"] != "undecided":
        notes.append("This is a single test. `evaluate` corrects for all its tests, so it may be less sure.")
    blocks.append("\n".join(notes))
    rows = [
        [
            plain(" ".join(re.findall(r"[^\x00-\x20\x7f-\x9f]+", row["query"]))[:70]),
            f"{row['a']:.3f}",
            "no hits" if row["emptied"] else f"{row['b']:.3f}",
            f"{row['b'] - row['a']:+.3f}",
        ]
        for row in facts["moved"]
    ]
    if rows:
        table = [["Moved most", "A", "B", "Change"], *([["---", "--:", "--:", "--:"]] * markdown), *rows]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table) if markdown else aligned(table))
    return "\n\n".join([*blocks, protocol_text(facts["protocol"])])


def _as_markdown_text(text: str) -> str:
    """A code span, in which no markup, link or mention comes alive."""
    return "`" + text.replace("`", "'").replace("|", "\\|") + "`"
