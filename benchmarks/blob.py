"""The blob's layouts against OpenFst's file and Kaldi's search: size, speed, memory, word errors, bytes fetched."""

import json
import sys

import kaldi_peer
from harness import ASR_FST, HERE, bench_g, bench_graph, bench_lang, options, run, table

from asr_fst.scoring.errors import count_errors
from asr_fst.textio import read_transcripts

SET, BEAMS = "test-other", (10, 20)


def main() -> None:
    args = options(__doc__).parse_args()
    graph, emissions, reference = (
        bench_graph(args),
        args.data / f"{SET}.npz",
        read_transcripts(args.data / f"{SET}.text"),
    )
    sources = {"plain": [graph], "static": [graph], "factored": [bench_lang(args), "--lm", bench_g(args)]}
    blobs, openfst = {layout: args.work / f"{layout}.wfst" for layout in sources}, kaldi_peer.hlg(args).stat().st_size

    rows: list[list[object]] = [["OpenFst's HLG", round(openfst / 1e6), 1, "", ""]]
    for layout, (first, *more) in sources.items():
        export = run(*ASR_FST, "export-blob", first, blobs[layout], "--layout", layout, *more, repeats=2)
        size = blobs[layout].stat().st_size
        rows.append([layout, size / 1e6, openfst / size, export.seconds, round(export.megabytes)])
    table("Sizes, symbols included", ["Graph", "MB", "Times smaller", "Export s", "Export's peak MB"], rows)

    rows = []
    for beam in BEAMS:
        kaldi, text = kaldi_peer.decode(args, SET, beam, repeats=2)
        rows.append([beam, "Kaldi", kaldi.seconds, 1, round(kaldi.megabytes), count_errors(reference, text).rate])
        settings = json.dumps({"lm_weight": kaldi_peer.LM_WEIGHT, "beam": beam, "max_active": kaldi_peer.MAX_ACTIVE})
        for name, path in ({"graph dir": graph} | blobs).items():
            job = sys.executable, HERE / "workers.py", "ours", path, emissions, settings
            own = run(*job, repeats=2) if beam == BEAMS[0] else run(*job)  # the first run may compile kernels
            seconds, errors = own.result["seconds"], count_errors(reference, own.result["text"]).rate
            rows.append([beam, name, seconds, kaldi.seconds / seconds, round(own.megabytes), errors])
    header = ["Beam", "Graph", "Search s", "Times Kaldi's speed", "Process's peak MB", "Word errors %"]
    table(f"One-best search of {SET}", header, rows)

    rows = []
    for layout, path in blobs.items():
        search = "--emissions", emissions, "--lm-weight", kaldi_peer.LM_WEIGHT, "--beam", BEAMS[-1]
        facts = run(*ASR_FST, "info", path, *search, "--json").result
        fetched = facts["bytes fetched a frame"]
        rows.append([layout, facts["bits an arc"]["in all"], fetched["this blob"], fetched["plain graph"]])
    table(f"Bytes fetched a frame, at beam {BEAMS[-1]}", ["Layout", "Bits an arc", "Blob", "Unpacked HLG"], rows)


if __name__ == "__main__":
    main()
