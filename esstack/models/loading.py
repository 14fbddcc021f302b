"""Chooses where a model runs."""

import shutil

from esstack.models.compiled.store import load_compiled
from esstack.models.info import Backend, Kind
from esstack.models.original import OriginalModel
from esstack.settings import Settings


def load_model(name: str, kind: Kind, settings: Settings) -> Backend:
    device = pick_device(settings.device)
    if device == "cpu" and settings.runtime != "torch":
        compiled = load_compiled(name, kind, settings)
        if compiled:
            return compiled
    return OriginalModel(name, kind, device)


def pick_device(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    if not shutil.which("nvidia-smi"):  # Asking torch takes seconds.
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
