"""The rules of docs/architecture.md."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = (
    "__main__ cli report recipe longform scoring recognize train compat align nn loss features data search lattice "
    "blob graph hmm g2p lm hub lang fst io jobs"
)
PLUMBING = "devices jit settings textio errors __init__"


def test_imports_point_one_way():
    order = f"{LAYERS} {PLUMBING}".split()
    for path in (ROOT / "asr_fst").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("asr_fst."):
                assert order.index(node.module.split(".")[1]) >= order.index(own), f"{path} imports {node.module}"


def imported_modules(path, modules):
    """What a file imports anywhere: at its top, inside functions, and for type checkers."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in modules else node.module


def test_no_modules_import_each_other_in_a_circle():
    paths = (ROOT / "asr_fst").rglob("*.py")
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    imports = {name: set(imported_modules(path, modules)) for name, path in modules.items()}
    assert "asr_fst.fst.autograd" in imports["asr_fst.fst.arc_map"]  # one inside a function
    graphlib.TopologicalSorter(imports).prepare()  # its error lists the circle
