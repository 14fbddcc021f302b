"""What the language models of one run have spent, and when each may next be called."""

import threading
import time
from dataclasses import dataclass, field

from esstack.core.errors import BudgetError

_LOCK = threading.Lock()  # Not a field: settings hold a ledger, and are pickled and compared.


@dataclass
class Ledger:
    spent: float = field(default=0.0, compare=False)
    _next_call: dict[str, float] = field(default_factory=dict, compare=False)

    def charge(self, cost: float) -> None:
        with _LOCK:
            self.spent += cost

    def check(self, budget: float | None) -> None:
        if budget is not None and self.spent >= budget:
            raise BudgetError.impersonal(
                f"The LLM budget of {budget:g} is used up ({self.spent:.4g} spent). The replies so far are "
                "cached: run this again to go on from here, or raise llm_budget."
            )

    def wait_for_turn(self, spec: str, calls_per_minute: float | None) -> None:
        if calls_per_minute:
            with _LOCK:
                now = time.monotonic()
                turn = max(now, self._next_call.get(spec, now))
                self._next_call[spec] = turn + 60 / calls_per_minute
            time.sleep(turn - now)
