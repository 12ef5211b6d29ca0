"""Files whose headers claim more than they hold are refused quickly, under a cap on memory and time."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from toy import Toy

from asr_fst.fst.openfst import MAGIC

HUGE = 1 << 40
PROGRAM = """
import json, resource, sys
from click.testing import CliRunner
from asr_fst.cli import main
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
for line in sys.argv[1:]:
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    print(json.dumps([result.exit_code, result.output]))
"""


def test_false_claims_are_refused_under_a_cap(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = Toy(0, tmp_path, cli)
    np.savez("good.npz", u=toy.emissions(9, 5))
    cli("compile-hlg", "lang", "lm.arpa", "graph")
    cli("export-blob", "graph", "good.wfst")
    cli("decode", "graph", "good.npz", "out")

    Path("huge.arpa").write_text("\\data\\\nngram 1=2000000000\n\\1-grams:\n-1 </s>\n")
    Path("order.arpa").write_text("\\data\\\n" + "".join(f"ngram {n}=1\n" for n in range(1, 1000)))
    Path("tokens2.txt").write_text(f"<blk> 0\na {HUGE}\n")
    Path("long.txt").write_text("a" * (1 << 24) + "a b\n")
    Path("grammar.txt").write_text(f"0 {HUGE} W0\n0 1 W1\n1\n")
    names = b"".join(struct.pack("<i", len(name)) + name for name in (b"vector", b"standard"))
    Path("huge.fst").write_bytes(MAGIC + names + struct.pack("<iiQqqq", 2, 0, 0, 0, 2_000_000_000, 0))
    Path("huge.ark").write_bytes(b"u \0BFM " + struct.pack("<bibi", 4, 2_000_000_000, 4, 5))
    Path("cut.wfst").write_bytes(Path("good.wfst").read_bytes()[:200])
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (HUGE, 5)})
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("u.npy", header.getvalue())
    Path("huge").mkdir()
    layout = json.dumps({"kind": "graph", "version": 1, "meta": {}, "arrays": [["outputs", "<f4", [HUGE]]]}).encode()
    Path("huge/HLG.bin").write_bytes(b"ASR-FST\n" + struct.pack("<q", len(layout)) + layout)

    commands = {
        "huge.arpa": "arpa-to-fst lang huge.arpa G.fst",
        "order.arpa": "arpa-to-fst lang order.arpa G.fst",
        "tokens2.txt": "prepare-lang --lexicon lexicon.txt --tokens tokens2.txt other",
        "long.txt": "prepare-lang --lexicon long.txt other",
        "grammar.txt": "compile-hlg lang grammar.txt other",
        "huge.fst": "compile-hlg lang huge.fst other",
        "huge.ark": "decode graph huge.ark other",
        "huge.npz": "decode graph huge.npz other",
        "cut.wfst": "decode cut.wfst good.npz other",
        "HLG.bin": "decode huge good.npz other",
    }
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    program = [sys.executable, "-c", PROGRAM, *commands.values()]
    done = subprocess.run(program, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    for file, line in zip(commands, done.stdout.splitlines(), strict=True):
        status, message = json.loads(line)
        assert status == 1 and file in message, message
    assert not Path("other").exists()
