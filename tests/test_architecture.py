"""The rules of docs/architecture.md."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = (
    "__main__ cli report recipe scoring recognize train compat align nn loss features data search lattice blob "
    "graph hmm lm lang fst io jobs"
)
PLUMBING = "jit settings textio errors __init__"


def test_imports_point_one_way():
    order = f"{LAYERS} {PLUMBING}".split()
    for path in (ROOT / "asr_fst").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("asr_fst."):
                assert order.index(node.module.split(".")[1]) >= order.index(own), f"{path} imports {node.module}"
