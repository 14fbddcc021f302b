"""The other side of `peer_worker`."""

import json
import subprocess
from pathlib import Path

PEERS = {
    "torch": "sentence-transformers, torch",
    "onnx": "sentence-transformers, ONNX int8",
    "openvino": "sentence-transformers, OpenVINO int8",
}


class Peer:
    def __init__(self, python, name, work):
        self.title = PEERS[name]
        self.log = work / f"{name}.log"
        with self.log.open("w") as log:
            command = [python, "-P", Path(__file__).with_name("peer_worker.py"), name, work]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True)
        self.loaded = self._process.stdout.readline() == "ready\n"

    def rerank(self, query, texts, tokens):
        """The scores, and the milliseconds that the peer itself took."""
        print(
            json.dumps({"query": query, "texts": texts, "tokens": tokens}),
            file=self._process.stdin,
            flush=True,
        )
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


def start_peers(python, work, calibration_texts):
    (work / "calibration").mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"text": text}) + "\n" for text in calibration_texts)
    (work / "calibration" / "train.jsonl").write_text("".join(lines))
    peers = [Peer(python, name, work) for name in PEERS]
    for peer in peers:
        if not peer.loaded:
            peer.close()
            print(f"{peer.title} could not load its model here; see {peer.log}")
    return [peer for peer in peers if peer.loaded]
