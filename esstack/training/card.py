"""What a training found, as JSON and as a short card."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from esstack.core.frames import Record, Tabular, as_preformatted
from esstack.core.settings import Changes
from esstack.evaluation.report.formatting import capitalised, evidence, headline, reservations
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.verdict import Verdict
from esstack.training.log_test import LogTest


@dataclass(frozen=True, repr=False)
class Trained(Tabular):
    kind: str
    index: str
    options: Mapping[str, Any]
    facts: Mapping[str, Any]
    protocol: Mapping[str, Any] | None
    folds: int
    tested_queries: int
    result: Verdict | None
    """On judged queries that the model never saw. None if there were none."""
    latency_ms: Mapping[str, float]
    seconds: float
    adopted: bool
    """Whether `config` switches the model on."""
    changes: Changes
    """The settings that switch it on."""
    model: str
    config: str
    log_test: LogTest | None = None

    def to_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "result"}
        own["log_test"] = self.log_test and self.log_test.to_json()
        return (self.result.to_json() if self.result else own["log_test"] or {"verdict": "undecided"}) | own

    def to_records(self) -> list[Record]:
        """A row for each test that it had: on judged queries, and on its log."""
        tests = {"judgments": self.result, "log": self.log_test}
        return [{"tested_on": name} | as_record(test) for name, test in tests.items() if test]

    def _repr_html_(self) -> str:
        return as_preformatted(repr(self))

    def __repr__(self) -> str:
        lines = [f"Trained: {self.kind}, on {self.index}", ""]
        if self.result and self.protocol:
            how = f"in {self.folds}-fold cross-validation" if self.folds > 1 else "that it never saw"
            tested = f"on {self.tested_queries:,} queries {how}"
            lines += [verdict_text(self.result, "the present stack", "the trained one", tested)]
            lines += [protocol_text(self.protocol), ""]
        elif not self.log_test:
            lines += ["No judged query was there to test it on. `esstack judge` can label some.", ""]
        if self.log_test:
            lines += [str(self.log_test), ""]
        lines += [f"- {name}: {_shown(value)}" for name, value in {**self.options, **self.facts}.items()]
        lines += [
            "- latency: {trained:.1f} ms a query, from {present:.1f}".format(**self.latency_ms),
            f"- training: {self.seconds:,.0f} seconds",
            "",
        ]
        if self.adopted:
            lines.append(f"It is switched on in {self.config}.")
        else:
            flags = " ".join(f"--set {name}={value}" for name, value in self.changes.items())
            lines.append(f"It did not win, so {self.config} keeps your settings. To try it anyway: {flags}")
        if "encoder" in self.changes:
            lines.append("An encoder belongs to the index: ingest again with that setting.")
        return "\n".join(lines)


def as_record(test: Verdict | LogTest) -> Record:
    """`a` is the score with the present settings, and `b` with the new ones."""
    return {name: getattr(test, name) for name in ("metric", "a", "b", "verdict", "difference", "p_value")}


def verdict_text(result: Verdict, a: str, b: str, tested: str) -> str:
    facts = result.to_json()
    title = f"{capitalised(headline(facts, a, b))}, {tested}."
    return "\n".join([title, *evidence(facts), *reservations(facts)])


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
