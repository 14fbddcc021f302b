"""Keeps loaded models, so that pipelines share them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from esstack.core.settings.sections import MachineSettings
from esstack.models.cross_encoder import CrossEncoder
from esstack.models.encoder import Encoder

Model = TypeVar("Model", Encoder, CrossEncoder)


class ModelCache:
    def __init__(self, settings: MachineSettings) -> None:
        self._settings = settings
        self._models: dict[tuple[object, str], Future[Any]] = {}
        self._lock = threading.Lock()
        self._loader = ThreadPoolExecutor(2, thread_name_prefix="esstack-load")

    def encoder(self, name: str) -> Encoder:
        return self.start_loading(Encoder, name).result()

    def cross_encoder(self, name: str) -> CrossEncoder:
        return self.start_loading(CrossEncoder, name).result()

    def start_loading(self, kind: Callable[[str, MachineSettings], Model], name: str) -> Future[Model]:
        """Two models load, or compile, side by side."""
        with self._lock:
            known = self._models.get((kind, name))
            if known is None or (known.done() and known.exception()):
                known = self._models[kind, name] = self._loader.submit(kind, name, self._settings)
            return known
