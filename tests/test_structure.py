"""Rules of the design that no linter knows."""

import ast
from collections import Counter
from pathlib import Path

import esstack

SOURCE = Path(esstack.__file__).parent
NODES = [
    (path.relative_to(SOURCE), node)
    for path in SOURCE.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_bytes()))
]
CLASSES = [node for _, node in NODES if isinstance(node, ast.ClassDef)]


def calls_to(*names):
    return [
        (path, node) for path, node in NODES if isinstance(node, ast.Call) and ast.unparse(node.func) in names
    ]


def stage_classes():
    found = {"Stage"}
    while more := {c.name for c in CLASSES if found.intersection(map(ast.unparse, c.bases))} - found:
        found |= more
    return found


def test_no_two_classes_share_a_name():
    assert [name for name, count in Counter(c.name for c in CLASSES).items() if count > 1] == []


def test_nothing_outside_ranking_asks_which_class_a_stage_is():
    stages = stage_classes()
    assert {"HybridRetriever", "Spelling", "LlmTeacher"} <= stages
    checks = [
        f"{path}:{call.lineno}"
        for path, call in calls_to("isinstance", "issubclass")
        if path.parts[0] != "ranking"
        and stages.intersection(ast.unparse(call.args[1]).replace("|", " ").split())
    ]
    assert checks == []


def test_only_the_contracts_look_for_a_stages_attributes():
    probes = {
        (path.name, call.args[1].value)
        for path, call in calls_to("getattr", "hasattr")
        if path.parts[0] in ("ranking", "evaluation", "training", "server")
        and isinstance(call.args[1], ast.Constant)
    }
    declared = {("contracts.py", "name")}
    declared |= {("pipeline.py", method) for method in ("rewrite", "retrieve", "rerank")}
    assert probes - declared == {("app.py", "status"), ("guard.py", "path")}  # Of an error, and of a route.


def test_every_exported_name_exists():
    assert all(getattr(esstack, name).__name__ == name for name in dir(esstack))
