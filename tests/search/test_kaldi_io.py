"""Kaldi's ark and scp files, as Kaldi writes them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from peers import decoded, mutations, program, toy_task, write_text_ark

from asr_fst.errors import InputError
from asr_fst.search.kaldi_io import read_kaldi_matrices


@pytest.fixture
def matrices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    made = {f"é{rows}": rng.normal(size=(rows, 3)).astype(np.float32) for rows in (1, 12, 40)}
    write_text_ark(made)
    return made


@pytest.mark.parametrize("method", [None, 2, 3, 5])
def test_binary_and_compressed_matrices_read_as_kaldi_prints_them(matrices, method, need):
    options = ["--compress", f"--compression-method={method}"] if method else []
    program(need, "copy-feats", *options, "ark:text.ark", "ark,scp:binary.ark,binary.scp")
    program(need, "copy-feats", "ark:binary.ark", "ark,t,scp:printed.ark,printed.scp")
    Path("binary.ark.gz").write_bytes(gzip.compress(Path("binary.ark").read_bytes()))
    printed = read_kaldi_matrices("printed.ark")
    for path in ("binary.ark", "binary.scp", "printed.scp", "binary.ark.gz"):
        found = read_kaldi_matrices(path)
        assert list(found) == list(matrices)
        for name, matrix in matrices.items():
            np.testing.assert_allclose(found[name], printed[name], atol=1e-5)
            np.testing.assert_allclose(found[name], matrix, atol=0.05 if method else 1e-5)


def test_windows_files_ranges_and_a_moved_folder(matrices, tmp_path, monkeypatch):
    Path("windows.ark").write_bytes(b"\xef\xbb\xbf" + Path("text.ark").read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert (read_kaldi_matrices("windows.ark")["é12"] == matrices["é12"]).all()
    offset = Path("text.ark").read_bytes().index(b"40  [") + 3
    Path("my list.scp").write_bytes(f"\ufeffpart\ttext.ark:{offset}[2:5,1:2]\r\n\r\n".encode())
    monkeypatch.chdir(tmp_path.parent)
    assert (read_kaldi_matrices(tmp_path / "my list.scp")["part"] == matrices["é40"][2:6, 1:3]).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"u1 touch made |\n", "line 1: u1 is a command"),
        (b"u1 missing.ark:3\n", "line 1: missing.ark is neither"),
        (b"u1 [ 1 2\n 3 ]\n", "rows differ"),
        (b"u1 [ 1 2 ]\nu1 [ 1 2 ]\n", "appears twice"),
        (b"u1 [ 1 2\n", "no closing"),
        (b"u1 \0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f", "does not hold"),
        (b"u1 \0B\4\1\0\0\0\4\7\0\0\0", "not a matrix of floats"),
    ],
)
def test_faults_are_named(content, message, matrices):
    Path("bad").write_bytes(content)
    with pytest.raises(InputError, match=message):
        dict(read_kaldi_matrices("bad"))
    assert not Path("made").exists()


@pytest.mark.parametrize("specifier", ["ark,t:copy", "ark:copy", "ark,scp:real.ark,copy"])
def test_damaged_files_are_refused_or_read(matrices, specifier, need):
    write_text_ark({"a": matrices["é12"][:9], "b": matrices["é1"]})
    program(need, "copy-feats", "--compress", "ark:text.ark", specifier)
    refused = 0
    for index, data in enumerate(mutations(Path("copy").read_bytes(), 200)):
        Path(str(index)).write_bytes(data)
        try:
            assert all(matrix.ndim == 2 for matrix in read_kaldi_matrices(str(index)).values())
        except InputError:
            refused += 1
    assert refused > 20


def test_decode_takes_ark_and_scp_files(cli, need, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text_ark(toy_task(tmp_path, cli, seed=0)[1])
    program(need, "copy-matrix", "ark:text.ark", "ark,scp:binary.ark,binary.scp")
    expected = decoded(cli, Path("graph"), "emissions.npz")
    for name in ("text.ark", "binary.ark", "binary.scp"):
        assert decoded(cli, Path("graph"), name) == expected
