"""Files of each format version still open. The folders here were written by that version: never write them again."""

from pathlib import Path

import pytest

V1 = Path(__file__).parent / "v1"
CTM = ["u 1 0.000 0.100 WE", "u 1 0.120 0.100 GO", "u 1 0.240 0.100 SEA"]


def times(folder):
    return [" ".join(line.split()[:5]) for line in (folder / "ctm").read_text().splitlines()]


@pytest.mark.parametrize("graph", ["graph", "plain.wfst", "static.wfst", "factored.wfst"])
def test_graphs_of_version_1(graph, cli, tmp_path):
    cli("decode", V1 / graph, V1 / "emissions.npz", tmp_path)
    assert times(tmp_path) == CTM


def test_a_lang_dir_and_lattices_of_version_1(cli, tmp_path):
    cli("compile-hlg", V1 / "lang", V1 / "lm.arpa", tmp_path / "graph", "--topology", "hmm2")
    cli("decode", tmp_path / "graph", V1 / "emissions.npz", tmp_path / "decoded")
    cli("rescore", V1 / "decoded", V1 / "lm.arpa", tmp_path / "rescored")
    assert times(tmp_path / "decoded") == times(tmp_path / "rescored") == CTM
