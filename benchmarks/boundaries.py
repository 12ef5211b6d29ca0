"""Word times of `align-audio` against those that people gave to TIMIT's sentences."""

import argparse
from pathlib import Path

import numpy as np
from harness import table

from asr_fst import TextAligner
from asr_fst.io.audio import read_audio_file

RATE = 16000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timit", type=Path, help="a folder for each speaker, with .flac and .wrd files")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--dev", action="store_true", help="the first half of the speakers, in place of the second")
    args = parser.parse_args()
    speakers = sorted({path.parent for path in args.timit.rglob("*.wrd")})
    half = speakers[: len(speakers) // 2] if args.dev else speakers[len(speakers) // 2 :]
    rows = []
    for model in args.models:
        aligner, errors, whole = TextAligner(model), [], []
        for path in (path for speaker in half for path in sorted(speaker.glob("*.wrd"))):
            samples = np.concatenate(list(read_audio_file(path.with_suffix(".flac"), RATE)))
            starts, ends, words = zip(*map(str.split, path.read_text().splitlines()), strict=True)
            found = [word[1:3] for word in aligner.align(samples, " ".join(words), RATE).words if word.sentence >= 0]
            errors.append(1000 * abs(np.array(found) - np.array([starts, ends], int).T / RATE).ravel())
            # In some copies of the sample, lost bytes have turned stretches of a file into noise at full scale.
            whole += [errors[-1]] * bool(abs(samples).max() < 0.98)
        for files, name in ((whole, "undamaged"), (errors, "all")):
            every = np.concatenate(files)
            figures = every.mean(), np.median(every), 100 * (every <= 25).mean(), 100 * (every <= 50).mean()
            rows.append([model, f"{len(files)}, {name}", len(every), *map(float, figures)])
    table("Word boundaries", ("Model", "Files", "Boundaries", "Mean ms", "Median", "% within 25", "Within 50"), rows)


if __name__ == "__main__":
    main()
