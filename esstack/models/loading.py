"""Chooses where a model runs."""

import shutil

from esstack.core.settings.sections import MachineSettings
from esstack.models.compiled.store import load_compiled
from esstack.models.info import Kind, ModelBackend
from esstack.models.torch_backend import TorchBackend


def load_model(name: str, kind: Kind, settings: MachineSettings) -> ModelBackend:
    device = pick_device(settings.device)
    if device == "cpu" and settings.runtime != "torch":
        compiled = load_compiled(name, kind, settings)
        if compiled:
            return compiled
    return TorchBackend(name, kind, device)


def pick_device(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    if not shutil.which("nvidia-smi"):  # Asking torch takes seconds.
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
