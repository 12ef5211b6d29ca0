"""Word errors of sherpa-onnx, on our ONNX model and HLG.fst, against our own from the same audio and weights."""

import argparse
import json
import tempfile
from pathlib import Path

import sherpa_onnx
from harness import ASR_FST, run, table
from lhotse import CutSet

from asr_fst.data.datadir import DataDir
from asr_fst.io.audio import to_mono
from asr_fst.recognize.onnx import OnnxModel
from asr_fst.scoring.errors import count_errors
from asr_fst.search.load import load_graph
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings
from asr_fst.textio import read_transcripts


def sherpa_recognizer(work: Path, folder: Path, weights: dict[str, float]) -> sherpa_onnx.OfflineRecognizer:
    model, export = work / "exp/model", work / "exp/export"
    graph = model / "graph" if (model / "graph").exists() else work / "exp/graph"
    baked = [part for name, value in weights.items() for part in ("--" + name.replace("_", "-"), value)]
    run(*ASR_FST, "export-fst", graph, folder, "--only", "fst", "--model", model, *baked)
    return sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(
        str(export / "model.onnx"), str(export / "tokens.txt"), ctc_graph=str(folder / "HLG.fst")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the work dir of a recipe that has run through stage 8")
    parser.add_argument("--set", default="test")
    args = parser.parse_args()
    export, data = args.work / "exp/export", DataDir.load(args.work / "data" / args.set)
    tuned = json.loads((export / "weights.json").read_text())
    weights = {name: tuned[name] for name in ("lm_weight", "word_penalty")}
    model, search = OnnxModel.load(export), Search(load_graph(export / "graph.wfst"), SearchSettings(**weights))
    with tempfile.TemporaryDirectory() as folder:
        recognizer = sherpa_recognizer(args.work, Path(folder), weights)

    ours, theirs = {}, {}
    for cut in CutSet.from_manifests(data.recordings, data.supervisions).trim_to_supervisions(keep_overlapping=False):
        name, samples = cut.supervisions[0].id, to_mono(cut.load_audio(), cut.sampling_rate, model.sample_rate)
        stream = recognizer.create_stream()
        stream.accept_waveform(model.sample_rate, samples)
        recognizer.decode_stream(stream)
        theirs[name] = [search.graph.words[word] for word in stream.result.words]
        ours[name] = search.decode(model.emissions(samples)).words
    reference = read_transcripts(args.work / "data" / args.set / "text")
    counts = {"asr-fst, from the blob": count_errors(reference, ours), "sherpa-onnx": count_errors(reference, theirs)}
    rows = [[name, count.errors, count.words, count.rate] for name, count in counts.items()]
    table(f"{args.set}, with {weights}", ["Decoder", "Errors", "Words", "Word errors %"], rows)


if __name__ == "__main__":
    main()
