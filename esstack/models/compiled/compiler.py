"""Compiles one model: calibrate, try each runtime on this processor, keep the fastest faithful one.

Run as a program by `store`.
"""

import importlib.util
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from esstack.core.errors import EsstackError
from esstack.core.files import write_text
from esstack.models.compiled.engines import ENGINES, onnxruntime_session, openvino_form
from esstack.models.compiled.extract import NotCompilableError, extract
from esstack.models.compiled.graph import INPUT, MASK, FloatGraph, Network
from esstack.models.compiled.inputs import Inputs, Row
from esstack.models.compiled.quantize import OnnxRuntimeGraph, OpenVinoGraph, Spread
from esstack.models.compiled.runner import CompiledModel
from esstack.models.compiled.store import GRAPH_FILE, MANIFEST_FILE
from esstack.models.info import Floats, Kind
from esstack.models.torch_backend import TorchBackend

INT8_GRAPHS = {"openvino": OpenVinoGraph, "onnxruntime": OnnxRuntimeGraph}
TRIAL_TOKENS = 64
MAX_LOGIT_ERROR = 0.06  # Root mean square, as a share of the logits' standard deviation.
MAX_VECTOR_ERROR = 0.01  # One minus the mean cosine.
MAX_BATCH_EFFECT = 1e-4


@dataclass(frozen=True)
class RuntimeTrial:
    engine: str
    precision: str
    error: float
    batch_effect: float
    padding_effect: float
    tokens_per_second: int
    faithful: bool


class Compiler:
    def __init__(self, name: str, kind: Kind, folder: Path) -> None:
        self.kind, self.folder = kind, folder
        self.original = TorchBackend(name, kind, "cpu")
        lines = files(__package__).joinpath("calibration.tsv").read_text("utf-8").splitlines()
        examples = [(query, text) for query, text in (line.split("\t") for line in lines)]
        self.held_out = examples[::4]
        self.examples = [example for example in examples if example not in self.held_out]

    def compile(self, runtime: str) -> dict[str, Any]:
        network, template = extract(self.original.model, self.kind, self.folder)
        self.inputs = Inputs(self.folder, template)
        self.expected = self._answers(self.original)
        spreads = self._calibrate(network)
        engines = [name for name in ENGINES if runtime in ("auto", name) and importlib.util.find_spec(name)]
        trials: dict[RuntimeTrial, Path] = {}
        for engine in engines:
            for precision, graph in _precisions(engine, network, spreads):
                path = self.folder / f"{engine}-{precision}"
                onnx_form = graph.build().SerializeToString()
                try:
                    path.write_bytes(openvino_form(onnx_form) if engine == "openvino" else onnx_form)
                    trial = self._try(engine, precision, path)
                except (RuntimeError, ImportError):  # This runtime does not work here; the other may.
                    break
                trials[trial] = path
                if trial.faithful:
                    break
        best = max((t for t in trials if t.faithful), key=lambda t: t.tokens_per_second, default=None)
        if best is None:
            raise NotCompilableError("no compiled form gave the original's answers")
        trials[best].rename(self.folder / GRAPH_FILE)
        for path in trials.values():
            path.unlink(missing_ok=True)
        return {
            "info": asdict(replace(self.original.info, runtime=f"{best.engine} {best.precision}")),
            "engine": best.engine,
            "pads": best.padding_effect <= MAX_BATCH_EFFECT,
            "template": asdict(template),
            "trials": [asdict(trial) for trial in trials],
        }

    def _calibrate(self, network: Network) -> dict[str, Spread]:
        graph = FloatGraph(network)
        session = onnxruntime_session(graph.build(show_linear_inputs=True).SerializeToString())
        seen = []
        for row in self._calibration_rows():
            outputs = session.run(
                graph.linear_inputs, dict(zip((INPUT, MASK), self.inputs.embed([row]), strict=True))
            )
            seen.append([(out[0].min(axis=0), out[0].max(axis=0), out[0].mean(axis=0)) for out in outputs])
        spreads = {}
        for name, per_row in zip(graph.linear_inputs, zip(*seen, strict=True), strict=True):
            lows, highs, means = np.array(per_row).transpose(1, 0, 2)
            spreads[name] = Spread(lows.min(axis=0), highs.max(axis=0), means.mean(axis=0))
        return spreads

    def _calibration_rows(self) -> Iterator[Row]:
        """Matching and unrelated pairs, short and long."""
        queries, texts = zip(*self.examples, strict=True)
        paired = self.kind == "cross_encoder"
        longest = self.original.info.max_tokens
        for i, (query, text) in enumerate(self.examples):
            other = texts[i - 5][:80] if paired else query
            yield from self.inputs.rows([text, other], min(TRIAL_TOKENS, longest), query if paired else None)
        yield from self.inputs.rows([" ".join(texts)], min(384, longest), queries[0] if paired else None)

    def _answers(self, model: TorchBackend | CompiledModel) -> Floats:
        """On text that calibration did not see."""
        queries, texts = zip(*self.held_out, strict=True)
        if self.kind == "encoder":
            return model.run([*queries, *texts], TRIAL_TOKENS)
        return np.concatenate(
            [model.run([texts[i], texts[i - 1]], TRIAL_TOKENS, query) for i, query in enumerate(queries)]
        )

    def _try(self, engine: str, precision: str, graph: Path) -> RuntimeTrial:
        run = ENGINES[engine](graph, 1)
        model = CompiledModel(self.original.info, self.inputs, run, threads=1, pads=False)
        error = self._error(self._answers(model))
        texts = [f"{text} {text} {text}" for _, text in self.held_out[:8]]
        query = self.held_out[0][0] if self.kind == "cross_encoder" else None
        alone = np.concatenate([model.run([text], TRIAL_TOKENS, query) for text in texts])
        seconds = []
        for _ in range(5):
            started = time.process_time()  # Not the clock: other programs must not sway the choice.
            together = model.run(texts, TRIAL_TOKENS, query)
            seconds.append(max(time.process_time() - started, 1e-6))
        batch_effect = float(np.abs(together - alone).max())
        uneven = [
            row
            for tokens in range(9, TRIAL_TOKENS, 3)
            for row in self.inputs.rows(texts[tokens % 8 :][:1], tokens, query)
        ]
        unpadded = np.concatenate([run(self.inputs.embed([row])) for row in uneven])
        padding_effect = float(np.abs(run(self.inputs.embed(uneven)) - unpadded).max())
        limit = MAX_VECTOR_ERROR if self.kind == "encoder" else MAX_LOGIT_ERROR
        faithful = error <= limit and batch_effect <= MAX_BATCH_EFFECT
        speed = round(len(texts) * TRIAL_TOKENS / min(seconds))
        return RuntimeTrial(engine, precision, error, batch_effect, padding_effect, speed, faithful)

    def _error(self, answers: Floats) -> float:
        expected = self.expected
        if self.kind == "cross_encoder":
            return float(np.sqrt(np.mean((answers - expected) ** 2)) / max(expected.std(), 1e-3))
        norms = np.linalg.norm(answers, axis=1) * np.linalg.norm(expected, axis=1)
        return float(1 - np.mean((answers * expected).sum(axis=1) / norms))


def _precisions(
    engine: str, network: Network, spreads: dict[str, Spread]
) -> Iterator[tuple[str, FloatGraph]]:
    """Best first. Without VNNI instructions, products of 8-bit weights overflow; those of 7-bit ones cannot."""
    yield "int8", INT8_GRAPHS[engine](network, spreads, weight_bits=8)
    yield "int7", INT8_GRAPHS[engine](network, spreads, weight_bits=7)
    yield "float32", FloatGraph(network)


def main(name: str, kind: Any, runtime: str, folder: str) -> None:
    try:
        compiler = Compiler(name, kind, Path(folder))
    except EsstackError as error:
        sys.exit(f"\n{error}")
    try:
        manifest = compiler.compile(runtime)
    except (OSError, MemoryError):
        raise  # These may pass, so they must not be remembered as the model's fault.
    except Exception as reason:
        manifest = {"refused": str(reason) if isinstance(reason, NotCompilableError) else repr(reason)[:200]}
    write_text(Path(folder) / MANIFEST_FILE, json.dumps(manifest, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
