"""Finds a model's compiled form under the home folder, and has it made on first use."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

from esstack.core.errors import ModelError
from esstack.core.files import fingerprint
from esstack.core.progress import log
from esstack.core.settings.sections import MachineSettings
from esstack.models.compiled.engines import ENGINES, usable_cores
from esstack.models.compiled.inputs import Inputs, SpecialTokens
from esstack.models.compiled.runner import CompiledModel
from esstack.models.info import Kind, ModelInfo

COMPILER_VERSION = 3
MANIFEST_FILE, GRAPH_FILE = "manifest.json", "graph.bin"
MAX_THREADS = 16


def load_compiled(name: str, kind: Kind, settings: MachineSettings) -> CompiledModel | None:
    """None if the model cannot be compiled faithfully."""
    folder = compiled_folder(name, kind, settings)
    if not (folder / MANIFEST_FILE).exists():
        _compile(name, kind, settings.runtime, folder)
    manifest = json.loads((folder / MANIFEST_FILE).read_bytes())
    if "refused" in manifest:
        log.info("%s runs on sentence-transformers, which is slower: %s.", name, manifest["refused"])
        return None
    threads = settings.threads or min(usable_cores(), MAX_THREADS)
    return CompiledModel(
        ModelInfo(**manifest["info"] | {"name": name}),
        Inputs(folder, SpecialTokens(**manifest["template"])),
        ENGINES[manifest["engine"]](folder / GRAPH_FILE, threads),
        threads,
        manifest["pads"],
    )


def compiled_folder(name: str, kind: Kind, settings: MachineSettings) -> Path:
    source = Path(name)
    identity: object = name
    if source.is_dir():  # A folder may be trained again in place.
        stats = [(path.name, path.stat()) for path in sorted(source.rglob("*")) if path.is_file()]
        identity = [source.resolve(), [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]]
    processor = np.show_config(mode="dicts")["SIMD Extensions"]
    key = fingerprint([COMPILER_VERSION, identity, kind, settings.runtime, processor, _runtime_versions()])
    return settings.home / "models" / f"{source.name[:60]}-{key}"


def _runtime_versions() -> list[str]:
    """OpenVINO reads back only what its own version wrote, and a new version may win the trial."""
    return [found.version for name in ENGINES for found in importlib.metadata.distributions(name=name)]


def _compile(name: str, kind: Kind, runtime: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if (folder / MANIFEST_FILE).exists():
            return
        log.info("Compiling %s for this processor (once)...", name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        # Another process, so that this one never holds torch and its gigabyte of memory.
        result = subprocess.run(
            [sys.executable, "-P", "-m", "esstack.models.compiled.compiler", name, kind, runtime, folder],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"},
        )
        if result.returncode:
            shutil.rmtree(folder)
            lines = result.stderr.strip().splitlines()
            raise ModelError(lines[-1] if lines else f"Compiling {name} was killed; memory may be short.")
