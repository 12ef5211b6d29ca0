"""Learns pronunciations from nine tenths of cmudict beside PyPI's phonetisaurus, and guesses held-out words."""

import argparse
import os
import random
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path

from harness import ASR_FST, Run, run, table

from asr_fst.lang.lexicon import read_lexicon
from asr_fst.scoring.errors import align, tally

Lexicon = dict[str, list[tuple[str, ...]]]
MANY = 100_000


def split(cmudict: Path, stress: bool) -> dict[str, Lexicon]:
    """A twentieth of the words are dev and a twentieth test, by their CRC; a word's pronunciations stay together."""
    parts: dict[str, Lexicon] = {"train": {}, "dev": {}, "test": {}}
    for word, tokens, *_ in read_lexicon(cmudict):
        part = parts[{0: "dev", 1: "test"}.get(zlib.crc32(word.encode()) % 20, "train")]
        phones = tokens if stress else tuple(token.rstrip("012") for token in tokens)
        if phones not in part.setdefault(word, []):
            part[word].append(phones)
    return parts


def written(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def errors(guesses: Run, answers: Lexicon) -> tuple[str, str]:
    """Word and phone errors of each word's first line, against its nearest answer. A word left out is wrong."""
    first = {fields[0]: fields[1:] for fields in map(str.split, reversed(guesses.output.splitlines())) if fields}
    nearest = [
        min((tally([align(pron, first.get(word, []))]).errors, len(pron)) for pron in prons)
        for word, prons in answers.items()
    ]
    edits, lengths = zip(*nearest, strict=True)
    return f"{sum(map(bool, edits)) / len(edits):.2%}", f"{sum(edits) / sum(lengths):.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmudict", type=Path, required=True, help="cmudict.dict, as in PyPI's cmudict")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the splits and the models")
    parser.add_argument("--peer-python", type=Path, help="the Python of a venv that has phonetisaurus")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="the held-out words to score")
    parser.add_argument("--stress", action="store_true", help="keep the stress marks, and count their errors")
    args = parser.parse_args()
    work = args.work.resolve() / "g2p"
    work.mkdir(parents=True, exist_ok=True)
    parts = split(args.cmudict, args.stress)
    train, answers = parts["train"], parts[args.split]
    lines = [" ".join((word, *pron)) for word, prons in train.items() for pron in prons]
    lexicon, tenth = written(work / "train.txt", lines), written(work / "tenth.txt", lines[::10])
    held_out, one = written(work / "held_out.txt", answers), written(work / "one.txt", list(answers)[-1:])
    firsts, seconds = (random.Random(seed).choices(list(train), k=2 * MANY) for seed in (0, 1))
    joined = (first[:4] + second[-4:] for first, second in zip(firsts, seconds, strict=True))  # made-up words
    many = written(work / "many.txt", [word for word in dict.fromkeys(joined) if word not in train][:MANY])

    os.environ["ASR_FST_CACHE"] = str(work / "cache")
    run(*ASR_FST, "g2p", tenth, one)  # compiles the kernels

    def learn(source: Path) -> Run:
        shutil.rmtree(work / "cache" / "g2p")
        return run(*ASR_FST, "g2p", source, one)

    small, learning = learn(tenth), learn(lexicon)
    results = {"asr-fst": [learning, *(run(*ASR_FST, "g2p", lexicon, w, repeats=2) for w in (one, many, held_out))]}
    if args.peer_python:
        os.environ["PATH"] = f"{args.peer_python.parent.absolute()}:{os.environ['PATH']}"  # its scripts call `python`
        peer, model = (args.peer_python, "-m", "phonetisaurus"), work / "phonetisaurus.fst"
        learning = run(*peer, "train", "--model", model, lexicon)
        predict = ("sh", "-c", 'exec "$@" <"$0"')
        guessing = [run(*predict, words, *peer, "predict", "--model", model) for words in (one, many, held_out)]
        results["phonetisaurus"] = [learning, *guessing]

    rows = [
        (name, *errors(scored, answers), learned.seconds, round(learned.megabytes), single.seconds, bulk.seconds)
        for name, (learned, single, bulk, scored) in results.items()
    ]
    header = ("Program", "Words wrong", "Phones wrong", "Learning, s", "Peak MB", "One word, s", f"{MANY:,} words, s")
    table(f"Learning from {len(train):,} words, and guessing the {len(answers):,} of {args.split}", header, rows)
    print(f"\nA tenth of the lexicon takes {small.seconds:.3g} s and {small.megabytes:.0f} MB to learn.")
    if not args.peer_python:
        print("There is no --peer-python, so phonetisaurus did not run.")


if __name__ == "__main__":
    main()
