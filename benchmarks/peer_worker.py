"""Runs one peer's reranker, in the peers' environment. Reads jobs as JSON lines and answers each with one."""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


def load(backend, work):
    """Each back end is made as the library's own documentation recommends."""
    import sentence_transformers as library

    folder = work / backend
    if backend == "torch":
        model = library.CrossEncoder(MODEL)
    else:
        pattern = "*int8*.onnx" if backend == "onnx" else "*quantized.xml"
        if not list(folder.rglob(pattern)):
            quantize(library, backend, folder, work / "calibration")
        file = next(folder.rglob(pattern)).relative_to(folder)
        model = library.CrossEncoder(str(folder), backend=backend, model_kwargs={"file_name": str(file)})

    def rerank(query, texts, tokens):
        if not texts:
            return []
        model.max_seq_length = tokens
        # The text is cut beforehand, so that the peer does not pay for tokenising what it will not read.
        return model.predict([(query, text[: tokens * 8]) for text in texts], batch_size=64).tolist()

    return rerank


def quantize(library, backend, folder, calibration):
    model = library.CrossEncoder(MODEL, backend=backend)
    model.save_pretrained(str(folder))
    if backend == "onnx":
        flags = Path("/proc/cpuinfo").read_text()
        target = next((name for name in ("avx512_vnni", "avx512", "avx2") if name in flags), "arm64")
        library.export_dynamic_quantized_onnx_model(model, target, str(folder))
    else:
        from optimum.intel import OVQuantizationConfig

        source = {"dataset_config_name": "default", "dataset_split": "train", "column_name": "text"}
        library.export_static_quantized_openvino_model(
            model, OVQuantizationConfig(num_samples=32), str(folder), dataset_name=str(calibration), **source
        )


def serve(rerank):
    import threading

    import fastapi
    import uvicorn

    app, turn = fastapi.FastAPI(), threading.Lock()  # Its model holds one inference request.

    @app.post("/")
    def score(job: dict):
        with turn:
            return rerank(**job)

    uvicorn.run(app, port=0, access_log=False)


def main(backend, work, over="pipe"):
    if over == "http":
        return serve(load(backend, Path(work)))
    answers, sys.stdout = sys.stdout, sys.stderr
    rerank = load(backend, Path(work))
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        job = json.loads(line)
        started = time.perf_counter()
        scores = rerank(**job)
        print(json.dumps([scores, 1000 * (time.perf_counter() - started)]), file=answers, flush=True)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
