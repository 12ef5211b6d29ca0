"""Graphs and lattices go out to Kaldi and sherpa-onnx, and other tools' graphs come in."""

import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from peers import decoded, program, toy_task, write_text_ark

import asr_fst as af
from asr_fst.textio import read_fields, read_transcripts

WEIGHTS = ("--lm-weight", 0.6, "--word-penalty", 0.7)


def named(ids_file, words_file):
    words = af.SymbolTable.read(words_file)
    return {name: [words[int(label)] for label in labels] for name, labels in read_transcripts(ids_file).items()}


def test_labels_are_columns_plus_one(case, cli, need):
    case("export-label-offset")
    cli("prepare-lang", "--lexicon", "lexicon.txt", "--tokens", "tokens.txt", "--sil-prob", 0, "LANG")
    cli("compile-hlg", "LANG", "lm.arpa", "GRAPH", "--topology", "ctc")
    cli("export-fst", "GRAPH", "DIR")
    hlg, words = af.from_text(program(need, "fstprint", "DIR/HLG.fst").stdout), af.SymbolTable.read("DIR/words.txt")
    assert set(hlg.ilabel) - {0} == set(range(1, 9))
    assert (hlg.ilabel[hlg.olabel > 0] > 1).all()
    for labels, text, cost in (([1, 2, 3, 1, 4, 5, 1, 6, 7, 1], ["WE", "GO", "UP"], 1.7838), ([1, 1, 1], [], 2.3026)):
        best = af.shortest_path(af.compose(af.linear_fst(labels), hlg))
        assert [words[label] for label in best.olabel if label] == text
        assert -af.total_score(best) == pytest.approx(cost, abs=1e-3)


@pytest.mark.parametrize(("seed", "topology", "columns"), [(0, "ctc", 5), (1, "ctc", 5), (3, "hmm2", 9)])
def test_kaldi_and_we_decode_the_exported_graph_to_our_words(seed, topology, columns, cli, need, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, emissions = toy_task(tmp_path, cli, seed, topology, columns)
    expected = decoded(cli, Path("graph"), "emissions.npz", *WEIGHTS)
    assert sum(map(len, expected.values())) > 5
    cli("export-fst", "graph", "export", *WEIGHTS)
    for name in ("export/HLG.fst", "export/HLG.pt", "export"):
        assert decoded(cli, Path(name), "emissions.npz") == expected
    write_text_ark(emissions)
    program(need, "decode-faster", "--acoustic-scale=1", "--beam=100", "export/HLG.fst", "ark:text.ark", "ark,t:ids")
    assert named("ids", "export/words.txt") == expected


@pytest.mark.parametrize("seed", range(3))
def test_we_decode_an_hlg_that_openfst_built_as_icefall_does(seed, cli, need, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy, _ = toy_task(tmp_path, cli, seed)
    lexicon = af.Lexicon("lang")
    arcs = [f"{last} {token} {token + 1} {token * (token != last)}" for last in range(5) for token in range(5)]
    arcs += [f"{last} {last} 0 {mark}" for last in range(5) for mark in range(5, len(lexicon.token_table))]
    af.write_openfst(af.arc_sort(af.from_text("\n".join([*arcs, *"01234"])), "olabel"), "H.fst")
    af.write_openfst(af.arc_sort(lexicon.L_disambig, "olabel"), "L.fst")
    cli("arpa-to-fst", "lang", toy.arpa, "G.fst")
    program(need, "fstcompose", "L.fst", "G.fst", "LG.fst")
    program(need, "fstdeterminize", "LG.fst", "det.fst")
    program(need, "fstcompose", "H.fst", "det.fst", "vector.fst")
    program(need, "fstconvert", "--fst_type=const", "vector.fst", "lang/HLG.fst")
    assert decoded(cli, Path("lang/HLG.fst"), "emissions.npz") == decoded(cli, Path("graph"), "emissions.npz")


def test_sherpa_onnx_decodes_the_exported_graph_to_our_words(cli, need, tmp_path):
    need(all(map(importlib.util.find_spec, ("onnx", "sherpa_onnx"))), "onnx and sherpa-onnx")
    import onnx
    import sherpa_onnx
    from onnx import TensorProto, helper, numpy_helper

    _, emissions = toy_task(tmp_path, cli, seed=1)
    expected = decoded(cli, tmp_path / "graph", tmp_path / "emissions.npz")["u40"]
    cli("export-fst", tmp_path / "graph", tmp_path / "export", "--only", "fst")
    # A network that ignores the audio and gives these emissions.
    results = {"log_probs": emissions["u40"][None], "lengths": np.array([40])}
    nodes = [helper.make_node("Constant", [], [name], value=numpy_helper.from_array(v)) for name, v in results.items()]
    value = helper.make_tensor_value_info
    inputs = [value("x", TensorProto.FLOAT, ["N", "T", 80]), value("x_lens", TensorProto.INT64, ["N"])]
    outputs = [value("log_probs", TensorProto.FLOAT, [1, 40, 5]), value("lengths", TensorProto.INT64, [1])]
    network = helper.make_graph(nodes, "constant", inputs, outputs)
    onnx.save(
        helper.make_model(network, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "m.onnx"
    )
    files = {"model": tmp_path / "m.onnx", "tokens": tmp_path / "export" / "tokens.txt"}
    config = sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(**{key: str(path) for key, path in files.items()}).config
    config.ctc_fst_decoder_config = sherpa_onnx.OfflineCtcFstDecoderConfig(str(tmp_path / "export" / "HLG.fst"), 3000)
    recognizer = sherpa_onnx.offline_recognizer._Recognizer(config)
    stream = recognizer.create_stream()
    stream.accept_waveform(16000, np.zeros(16000, np.float32))
    recognizer.decode_stream(stream)
    words = af.SymbolTable.read(tmp_path / "export" / "words.txt")
    assert [words[label] for label in stream.result.words] == expected


def test_kaldi_reads_our_lattices(cli, need, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_task(tmp_path, cli, seed=1)
    expected = decoded(cli, Path("graph"), "emissions.npz", "--lattices", "--lm-weight", 0.6)
    starts = [float(fields[2]) for _, fields in read_fields("out/ctm")]
    cli("export-lattices", "out", "kaldi")
    program(need, "lattice-best-path", "--lm-scale=0.6", "ark:kaldi/lat.txt", "ark,t:ids")
    assert named("ids", "kaldi/words.txt") == expected
    program(need, "lattice-1best", "--lm-scale=0.6", "ark:kaldi/lat.txt", "ark:best")
    program(need, "nbest-to-ctm", "--frame-shift=0.02", "ark:best", "ctm")
    assert [float(fields[2]) for _, fields in read_fields("ctm")] == pytest.approx(starts)
    program(need, "lattice-to-ctm-conf", "--lm-scale=0.6", "ark:kaldi/lat.txt", "conf")  # checks every state's time


def test_faults_of_a_foreign_graph_are_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_task(tmp_path, cli, seed=0)
    cli("export-fst", "graph", "export")
    shutil.copy("export/HLG.pt", "HLG.pt")
    assert "words.txt must be in the same folder" in cli("decode", "HLG.pt", "emissions.npz", "out", fails=True)
    Path("words.txt").write_text("<eps> 0\nW0 1\n")
    assert "is not in words.txt" in cli("decode", "HLG.pt", "emissions.npz", "out", fails=True)
    Path("HLG.pt").write_bytes(Path("HLG.pt").read_bytes()[:200])
    assert "damaged" in cli("decode", "HLG.pt", "emissions.npz", "out", fails=True)
    assert "LM weight" in cli("export-fst", "graph", "export", "--lm-weight", "nan", fails=True)


def test_without_k2_its_engine_says_how_to_get_it(cli, tmp_path, monkeypatch):
    toy, _ = toy_task(tmp_path, cli, seed=0)
    monkeypatch.setitem(sys.modules, "k2", None)
    for command in (("compile-hlg", toy.lang), ("decode", tmp_path / "graph", tmp_path / "emissions.npz")):
        assert "k2/installation" in cli(*command, tmp_path / "new", "--engine", "k2", fails=True)
        assert not (tmp_path / "new").exists()
