"""Word errors of finished recipes on what a microphone hears: silence, noise, other gains, and long recordings."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import table

from asr_fst import Recognizer
from asr_fst.features.extraction import read_utterances
from asr_fst.io.audio import to_mono
from asr_fst.lang.normalize import read_references
from asr_fst.scoring.errors import count_errors
from asr_fst.search.settings import PAUSE

RATE = 16000
FAINT = 10 ** (-30 / 20)  # times the speech's root mean square

Clip = tuple[np.ndarray, list[str]]


def conditions(clips: list[Clip]) -> Iterator[tuple[str, list[Clip]]]:
    rng = np.random.default_rng(0)

    def hiss(seconds: float, like: np.ndarray) -> np.ndarray:
        return rng.normal(0, FAINT * like.std(), round(seconds * RATE))

    def joined(parts: list[Clip]) -> list[Clip]:
        return [(np.concatenate([x for x, _ in parts]), [word for _, words in parts for word in words])]

    yield "As it is", clips
    yield "1 s of zeros at each end", [(np.pad(x, RATE), words) for x, words in clips]
    yield "5 s of zeros at each end", [(np.pad(x, 5 * RATE), words) for x, words in clips]
    yield "5 s of hiss at each end", [(np.r_[hiss(5, x), x, hiss(5, x)], words) for x, words in clips]
    yield "20 dB less", [(x / 10, words) for x, words in clips]
    yield "20 dB more, short of clipping", [(x * min(10, 0.99 / np.abs(x).max()), words) for x, words in clips]
    yield "Joined", joined(clips)
    yield "Joined, with 1.5 s of hiss", joined([(np.r_[x, hiss(1.5, x)], words) for x, words in clips])
    yield "Joined in random order", joined([clips[index] for index in rng.permutation(len(clips))])


def noises() -> Iterator[np.ndarray]:
    """Silence, hiss, rumble, hum and bursts, at three levels."""
    rng, times = np.random.default_rng(1), np.arange(4 * RATE) / RATE
    for level in (0.001, 0.01, 0.1) * 4:
        white = rng.normal(0, level, len(times))
        pitch, gate = rng.choice([50, 60]), np.repeat(rng.random(20) < 0.25, RATE // 5)
        yield from (white.round(), white, np.convolve(white, 0.98 ** np.arange(400), "same") / 5)
        yield level * sum(np.sin(2 * np.pi * pitch * k * times) / k for k in range(1, rng.integers(2, 12)))
        yield from (white * gate, white * (0.03 + gate))


def heard(recognizer: Recognizer, samples: np.ndarray, pause: float) -> list[str]:
    pcm = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    return recognizer.transcribe(pcm, RATE, pause=pause).text.split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a work dir in which a recipe has finished")
    parser.add_argument("--set", default="test")
    parser.add_argument("--every", type=int, default=1, help="take every so manyth utterance")
    parser.add_argument("--ways", nargs="+", default=["model", "export", "live"], help="live is standard input's way")
    args = parser.parse_args()
    data = args.work / "data" / args.set
    references = read_references(data / "text", args.work / "data/lang")
    clips = [(to_mono(x, rate, RATE), references[segment.id]) for segment, x, rate in read_utterances(data)]
    ways = [
        (Recognizer(args.work / "exp" / way.replace("live", "export"), confidences=False), PAUSE * (way == "live"))
        for way in args.ways
    ]

    def error_rate(parts: list[Clip], recognizer: Recognizer, pause: float) -> str:
        said = {str(index): words for index, (_, words) in enumerate(parts)}
        found = {str(index): heard(recognizer, x, pause) for index, (x, _) in enumerate(parts)}
        return f"{count_errors(said, found).rate:.1f}"

    def overhang(recognizer: Recognizer, pause: float) -> str:
        """The most seconds by which a word reaches into the silence around a clip."""
        timed = [(len(x) / RATE, recognizer.transcribe(np.pad(x, RATE), RATE, pause=pause)) for x, _ in clips[:50]]
        return f"{max(0, *(max(1 - w.start, w.end - 1 - length) for length, said in timed for w in said.words)):.2f}"

    def rows() -> Iterator[list[object]]:
        for name, parts in conditions(clips[:: args.every]):
            yield [name, *(error_rate(parts, *way) for way in ways)]
        yield ["Seconds of added silence in a word, at most", *(overhang(*way) for way in ways)]
        yield ["Words in 72 noises", *(sum(len(heard(own, x, pause)) for x in noises()) for own, pause in ways)]

    table(f"Word errors in percent: {args.work.name}, {args.set}", ["Condition", *args.ways], list(rows()))


if __name__ == "__main__":
    main()
