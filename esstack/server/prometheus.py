"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from esstack.core import Ranking

SECONDS = (0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.2, 2.5, 5, 10)


class Monitor:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._replies = Counter("esstack_replies", "Replies sent.", ["path", "status"], registry=registry)
        self._seconds = Histogram(
            "esstack_stage_seconds", "A stage's own time.", ["stage"], buckets=SECONDS, registry=registry
        )
        self._fallbacks = Counter(
            "esstack_stage_fallbacks", "Times a stage kept the incoming order.", ["stage"], registry=registry
        )
        self._tokens = Counter(
            "esstack_stage_tokens", "Tokens that an LLM read and wrote.", ["stage"], registry=registry
        )

    def count(self, path: str, status: int) -> None:
        self._replies.labels(path, status).inc()

    def observe(self, ranking: Ranking) -> None:
        for step in ranking.steps:
            if step.latency_ms and not step.cached:  # BM25 and kNN share the hybrid stage's round trip.
                self._seconds.labels(step.name).observe(step.latency_ms / 1000)
                self._fallbacks.labels(step.name).inc(bool(step.fallback))
                self._tokens.labels(step.name).inc(step.usage.input_tokens + step.usage.output_tokens)

    def text(self) -> bytes:
        return generate_latest(self._registry)
