"""The runtimes that can run a graph. Each call uses one core; callers bring their own threads."""

import io
import os
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from esstack.models.info import Floats

Engine = Callable[[tuple[Floats, Floats]], Floats]
"""From embeddings and their mask to one row for each sequence."""

# Both libraries report usage to their makers unless this is set before they are imported.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class FirstCall:
    """Makes other threads wait until a runtime has answered once in this process, for whichever model.

    That call fills C++ statics, and OpenVINO lets go of the GIL while it holds the guard of one. A second
    thread would wait for that guard with the GIL in hand, and the whole process would stand still for good.
    """

    def __init__(self) -> None:
        self._lock, self._made = threading.Lock(), False

    def alone(self, run: Engine) -> Engine:
        def guarded(inputs: tuple[Floats, Floats]) -> Floats:
            with self._lock:
                if not self._made:
                    output = run(inputs)
                    self._made = True
                    return output
            return run(inputs)

        return guarded


ONNXRUNTIME_FIRST_CALL, OPENVINO_FIRST_CALL = FirstCall(), FirstCall()


def onnxruntime_session(graph: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would keep a plan for every input shape.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def onnxruntime_engine(graph: Path, threads: int) -> Engine:
    session = onnxruntime_session(graph)
    names = [wanted.name for wanted in session.get_inputs()]
    return ONNXRUNTIME_FIRST_CALL.alone(
        lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
    )


def openvino_options(threads: int) -> dict[str, Any]:
    return {
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }


def openvino_form(graph: bytes) -> bytes:
    """The graph after OpenVINO's own passes, which would else take most of a command's start-up."""
    import openvino

    core = openvino.Core()
    exported = io.BytesIO()
    core.compile_model(core.read_model(graph), "CPU", openvino_options(1)).export_model(exported)
    return exported.getvalue()


def openvino_engine(graph: Path, threads: int) -> Engine:
    import openvino

    model = openvino.Core().import_model(graph.read_bytes(), "CPU", openvino_options(threads))
    idle: queue.LifoQueue[Any] = queue.LifoQueue()
    for _ in range(threads):
        idle.put(model.create_infer_request())

    def run(inputs: tuple[Floats, Floats]) -> Floats:
        request = idle.get()
        try:
            output: Floats = request.infer(inputs, share_inputs=True)[0]
            return output
        finally:
            idle.put(request)

    return OPENVINO_FIRST_CALL.alone(run)


ENGINES: dict[str, Callable[[Path, int], Engine]] = {
    "openvino": openvino_engine,
    "onnxruntime": onnxruntime_engine,
}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
