"""What the language models of one run have spent, and when each may next be called."""

import threading

from esstack.core.errors import BudgetError
from esstack.core.rate_limiter import RateLimiter


class LlmBudget:
    def __init__(self) -> None:
        self.spent = 0.0
        self._limiters: dict[str, RateLimiter] = {}
        self._lock = threading.Lock()

    def charge(self, cost: float) -> None:
        with self._lock:
            self.spent += cost

    def check(self, limit: float | None) -> None:
        if limit is not None and self.spent >= limit:
            raise BudgetError.impersonal(
                f"The LLM budget of {limit:g} is used up ({self.spent:.4g} spent). The replies so far are "
                "cached: run this again to go on from here, or raise llm_budget."
            )

    def limiter(self, spec: str, calls_per_minute: float | None) -> RateLimiter:
        """One for each model, whichever stage calls it."""
        return self._limiters.setdefault(spec, RateLimiter(calls_per_minute and calls_per_minute / 60))
