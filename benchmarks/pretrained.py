"""Whole commands with Hugging Face CTC models, beside plain transformers in float32."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import soundfile
from harness import ASR_FST, HERE, ONE_THREAD, run, table

from asr_fst.data.librispeech import read_part
from asr_fst.scoring.errors import count_errors

MODELS = ("facebook/wav2vec2-base-960h", "nvidia/parakeet-ctc-0.6b")
# These hold torch, oneDNN and MKL to the instructions of a CPU without bfloat16 or VNNI.
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="LibriSpeech, with test-other")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", default="1")
    parser.add_argument("--avx2", action="store_true", help="run both sides as on an older CPU")
    args = parser.parse_args()
    ONE_THREAD.update(dict.fromkeys(ONE_THREAD, args.threads))
    os.environ.update(AVX2 if args.avx2 else {})
    whole, seconds, said = read_part(args.corpus, "test-other"), 0.0, {}
    for segment in sorted(whole.supervisions, key=lambda segment: segment.id[::-1]):  # all speakers
        if seconds < 60 * args.minutes:
            said[segment.id], seconds = segment.text.split(), seconds + segment.duration
    files = [whole.recordings[name].sources[0].source for name in said]

    def rate(texts: dict[str, str]) -> str:
        return f"{count_errors(said, {name: text.upper().split() for name, text in texts.items()}).rate:.2f}"

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        whole.filter(lambda segment: segment.id in said).save(data := Path(scratch, "data"))
        soundfile.write(short := Path(scratch, "short.wav"), *soundfile.read(files[0], 16000))
        for model in args.models:
            run(*ASR_FST, "transcribe", model, short)  # It fetches the model and compiles our kernel.
            peer = run(sys.executable, HERE / "workers.py", "plain_transformers", model, *files)
            ours = run(*ASR_FST, "transcribe", model, *files, "-o", text := Path(scratch, "text"))
            emitted = run(*ASR_FST, "compute-emissions", model, data, Path(scratch, "emissions.npz"))
            heard = dict(line.partition(" ")[::2] for line in text.read_text().splitlines())
            times = (f"{own.seconds:.1f} s, {peer.seconds / own.seconds:.1f}x" for own in (ours, emitted))
            rows.append([model, f"{peer.seconds:.1f} s", *times, rate(peer.result), rate(heard)])
    header = "Model", "transformers", "`transcribe`", "`compute-emissions`", "Its errors %", "Ours"
    table(f"{seconds / 60:.1f} minutes, {sum(map(len, said.values())):,} words, {args.threads} thread(s)", header, rows)


if __name__ == "__main__":
    main()
