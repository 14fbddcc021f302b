"""Going live."""

from __future__ import annotations

import contextlib
import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esstack.api.measuring import JudgmentSource, Measuring
from esstack.core.errors import NoJudgmentsError
from esstack.core.records import Judgments
from esstack.core.settings import WITHOUT_LLM, Settings, back_end
from esstack.index.connection import connect

if TYPE_CHECKING:
    from esstack.evaluation.export import Export
    from esstack.server.grading import Grading
    from esstack.server.service import Service

OF_THE_INDEX = {"id_field", "text_fields", "vector_field", "encoder", "locale", "kind"}


class Shipping(Measuring):
    def export(self, *, index: str, query: str | None = None, judgments: JudgmentSource = None) -> Export:
        """The retrieval request, with placeholders or for `query`, and what it scores."""
        from esstack.evaluation.export import export

        pipeline = self.pipeline(index, **WITHOUT_LLM)
        return export(
            pipeline, self.settings, self._any_judgments(index, judgments), query, self._pace(pipeline)
        )

    def service(self, *, index: str, interleave: Path | str | None = None, workers: int = 3) -> Service:
        """What `serve` runs, without HTTP. `interleave` is the settings file of a rival pipeline."""
        from esstack.server.service import Service

        # A shopper does not wait through the retries that suit an ingest.
        impatient = copy.copy(self)
        impatient._pipelines = {}
        timeout = min(self.settings.request_timeout, max(1, self.settings.deadline_ms / 1000))
        impatient.client = connect(
            self.settings.changed(retries=min(self.settings.retries, 1), request_timeout=timeout)
        )
        variants: list[dict[str, Any]] = [{}]
        if interleave:
            rival = Settings.load(interleave)
            # What is blocked must not come back in through the rival's picks.
            blocks = [rule for rule in self.settings.rules if rule.action == "block"]
            own = {
                name: value
                for name, value in rival.ranking().items()
                if name not in OF_THE_INDEX or name in rival.model_fields_set
            }
            back_ends = {back_end(llm) for llm in (rival.llm, self.settings.llm) if llm}
            llm_url = rival.llm_url or (self.settings.llm_url if len(back_ends) == 1 else None)
            variants.append(own | {"llm_url": llm_url, "rules": [*rival.rules, *blocks]})
        late = {
            "llm_timeout": min(self.settings.llm_timeout, max(10, timeout))
        }  # Its reply would be of no use.
        return Service(
            [partial(impatient.pipeline, index, **changes | late) for changes in variants],
            self.settings,
            workers,
        )

    def grading(self, index: str, path: Path | str, judgments: JudgmentSource = None) -> Grading:
        """What the service's page shows and saves of labels."""
        from esstack.data.qrels_store import QrelsStore
        from esstack.server.grading import Grading

        store = QrelsStore(Path(path), language=self._dialect(index).language)
        return Grading(store, self._any_judgments(index, judgments))

    def _any_judgments(self, index: str, source: JudgmentSource) -> Judgments | None:
        with contextlib.suppress(NoJudgmentsError):
            return self.judgments(index, source)
        return None
