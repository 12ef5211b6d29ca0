"""Text, OpenFst and k2 files, and pictures."""

import contextlib
import gzip
import os
import pickle
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from peers import mutations, program
from random_graphs import language, random_fst

import asr_fst as af
from asr_fst.fst.core import EMPTY

NAMED = "0\t1\ta\tÉté\t0.5\n0\t2\t<eps>\t猫\n1\t2\tb\t<eps>\t-1.25\n2\t3.0\n"


def test_real_files_read_as_openfst_prints_them_and_openfst_reads_ours(shared_data, need, tmp_path):
    files = sorted((shared_data("formats") / "fst").rglob("*.fst"))
    assert len(files) == 12
    for file in files:
        fst = af.read_openfst(file)
        printed = af.from_text(program(need, "fstprint", file).stdout)
        assert (fst.num_states, fst.num_arcs) == (printed.num_states, printed.num_arcs)
        assert sorted(fst.weights) == pytest.approx(sorted(printed.weights))
        for kind in ("vector", "const"):
            af.write_openfst(fst, tmp_path / "ours.fst", kind)
            af.write_openfst(printed, tmp_path / "printed.fst", kind)
            for name in ("ours.fst", "printed.fst"):
                program(need, "fstisomorphic", file, tmp_path / name)


def test_symbols_in_binary_files_go_both_ways(need, tmp_path):
    fst = af.from_text(NAMED)
    af.write_openfst(fst, tmp_path / "ours.fst", keep_symbols=True)
    assert program(need, "fstprint", tmp_path / "ours.fst").stdout == NAMED.replace("3.0", "3")
    program(need, "fstconvert", "--fst_type=const", "--fst_align", tmp_path / "ours.fst", tmp_path / "theirs.fst")
    assert af.to_text(af.read_openfst(tmp_path / "theirs.fst")) == NAMED


@pytest.mark.parametrize("kind", ["vector", "const", "text"])
def test_round_trips(kind, tmp_path):
    for fst in (EMPTY, af.from_text("0 Infinity\n1 0 1 1"), random_fst(0, cyclic=True), af.from_text(NAMED)):
        af.write_openfst(fst, tmp_path / "g.fst", kind, keep_symbols=True)
        (tmp_path / "g.fst.gz").write_bytes(gzip.compress((tmp_path / "g.fst").read_bytes()))
        for name in ("g.fst", "g.fst.gz"):
            assert af.to_text(af.read_openfst(tmp_path / name)) == af.to_text(fst)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff7 3 1 2 .5\r\n\r\n3 \t1e0\r\n", "0\t1\t1\t2\t0.5\n1\t1.0\n"),
        ("0 1 4 0.5\n1", "0\t1\t4\t4\t0.5\n1\n"),
        ("0 1 4 2\n1", "0\t1\t4\t2\n1\n"),
        ("0 1 4 2\n1 2 5\n2", "0\t1\t4\t4\t2.0\n1\t2\t5\t5\n2\n"),
        ("0 1 yes\n0 1 <eps> 2\n1", "0\t1\tyes\tyes\n0\t1\t<eps>\t<eps>\t2.0\n1\n"),
    ],
)
def test_text_as_people_write_it(text, expected, tmp_path):
    (tmp_path / "g.txt").write_bytes(text.encode())
    assert af.to_text(af.read_openfst(tmp_path / "g.txt")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 1 1 nan\n1", "line 1: 'nan' is not a cost"),
        ("0 1 1 1 0,5\n1", "line 1: '0,5' is not a cost"),
        ("0 1 1 1\n1 2 -1 -1 0\n2", "line 2: label -1"),
        ("0 1 1 1 1\n1 2 3\n2", "line 2: expected"),
        ("0 1 1 1\nend", "line 2: expected"),
        ("0 99999999999 1 1", "line 1: expected"),
    ],
)
def test_bad_text_names_its_line(text, message):
    with pytest.raises(af.InputError, match=message):
        af.from_text(text)


def test_torch_loads_our_k2_files_and_we_load_its_files(tmp_path):
    fst = random_fst(1)
    fst = replace(fst, attrs={"lm_scores": fst.cost * 2, "frame": fst.dst.astype(np.int64)})
    af.write_k2(fst, tmp_path / "ours.pt")
    entries = torch.load(tmp_path / "ours.pt", weights_only=True)
    assert entries["arcs"].shape == (fst.num_arcs + np.isfinite(fst.final).sum(), 4)
    entries["arcs"] = entries["arcs"].T.contiguous().T  # other strides
    torch.save(entries | {"labels_version": 3, "note": [1.5, None]}, tmp_path / "theirs.pt")
    again = af.read_k2(tmp_path / "theirs.pt")
    assert af.to_text(again) == af.to_text(fst)
    assert all((again.attrs[name] == values).all() for name, values in fst.attrs.items())


def test_ragged_labels_go_out_and_come_back(tmp_path):
    chains = af.from_text("0 1 5 1 0.5\n1 2 0 2\n2 3 0 3\n3 4 6 0\n4 5 0 4\n5 1.5")
    for fst in (chains, *map(random_fst, range(20))):
        af.write_k2(fst, tmp_path / "g.pt", ragged=True)
        assert language(af.read_k2(tmp_path / "g.pt")) == pytest.approx(language(fst))


class _Trap:
    def __reduce__(self):
        return os.mkdir, ("made by the pickle",)


def test_no_code_in_a_pickle_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"arcs": _Trap()}, "zipped.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(_Trap()))
    for name, message in (("zipped.pt", "mkdir, which is not loaded"), ("plain.pt", "not a dictionary saved by torch")):
        with pytest.raises(af.InputError, match=message):
            af.read_k2(name)
    assert not (tmp_path / "made by the pickle").exists()


@pytest.mark.parametrize("kind", ["vector", "const", "text"])
def test_damaged_openfst_files_are_refused_or_safe(kind, tmp_path):
    af.write_openfst(af.from_text(NAMED), tmp_path / "g.fst", kind, keep_symbols=True)
    refused = 0
    for data in mutations((tmp_path / "g.fst").read_bytes(), 300):
        (tmp_path / "g.fst").write_bytes(data)
        try:
            af.to_text(af.read_openfst(tmp_path / "g.fst").validated())
        except af.InputError:
            refused += 1
    assert refused > 100


def test_damaged_k2_files_are_refused_or_safe(tmp_path):
    path, read = tmp_path / "g.pt", 0
    af.write_k2(replace(fst := random_fst(2), attrs={"lm_scores": fst.cost}), path, ragged=True)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    files = list(mutations(path.read_bytes(), 150))
    for name, content in members.items():  # damage that the checksums do not catch
        for data in mutations(content, 300 if name.endswith("pkl") else 50):
            with zipfile.ZipFile(path, "w") as archive:
                for member, value in (members | {name: data}).items():
                    archive.writestr(member, value)
            files.append(path.read_bytes())
    for data in files:
        path.write_bytes(data)
        with contextlib.suppress(af.InputError):
            read += af.read_k2(path).validated().num_states > 0
    assert 0 < read < len(files) / 2


def test_pictures_show_symbols_as_text(need, tmp_path):
    need(shutil.which("dot"), "Graphviz")
    fst = af.from_text('0 1 <b>"\\N&amp; x 0.5\n1 2')
    af.draw(fst, tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == fst._repr_svg_()
    assert "&lt;b&gt;&quot;\\N&amp;amp;:x/0.5" in fst._repr_svg_() and ">1/2<" in fst._repr_svg_()
    assert af.linear_fst([1] * 400)._repr_svg_() is None
    with pytest.raises(af.InputError, match="limit"):
        af.draw(af.linear_fst([1] * 4000), tmp_path / "g.svg")
