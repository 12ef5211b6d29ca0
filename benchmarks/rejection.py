"""How a grammar of numbers tells AN4's numbers from its other utterances, from read books and from noise."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import ASR_FST, run, table
from microphone import RATE, noises

from asr_fst import Recognizer
from asr_fst.features.extraction import read_utterances
from asr_fst.io.audio import to_mono
from asr_fst.scoring.errors import count_errors
from asr_fst.search.settings import MAX_MISFIT

NUMBERS = """OH ZERO ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE TEN ELEVEN TWELVE THIRTEEN FOURTEEN FIFTEEN SIXTEEN
SEVENTEEN EIGHTEEN NINETEEN TWENTY THIRTY FORTY FIFTY SIXTY SEVENTY EIGHTY NINETY HUNDRED THOUSAND"""


def clips(data: Path) -> list[tuple[np.ndarray, list[str]]]:
    return [(to_mono(x, rate, RATE), segment.text.split()) for segment, x, rate in read_utterances(data)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", type=Path, nargs="+", help="work dirs in which an4 has finished")
    parser.add_argument("--books", type=Path, required=True, help="a data dir of LibriSpeech")
    parser.add_argument("--set", default="test")
    parser.add_argument("--limits", type=float, nargs="+", default=[MAX_MISFIT], help="values of --max-misfit")
    args = parser.parse_args()
    numbers, rows, own = NUMBERS.split(), [], clips(args.works[0] / "data" / args.set)
    valid = [(x, words) for x, words in own if set(words) <= set(numbers)]
    others = {
        "Other AN4": [x for x, words in own if not set(words) <= set(numbers)],
        "Books": [x for x, _ in clips(args.books)],
        "Noises": list(noises()),
    }
    for work in args.works:
        with tempfile.TemporaryDirectory() as name:
            grammar, graph, export = Path(name, "numbers.jsgf"), Path(name, "graph"), work / "exp/export"
            grammar.write_text(f"#JSGF V1.0;\ngrammar numbers;\npublic <number> = ({' | '.join(numbers)})+;\n")
            run(*ASR_FST, "compile-hlg", work / "data/lang", grammar, graph, "--model", export)
            for limit in args.limits:
                recognizer = Recognizer(export, graph, max_misfit=limit, confidences=False)
                heard = [list(recognizer.utterances([x])) for x, _ in valid]
                rejected = sum(not parts or not all(parts) for parts in heard)
                found = {str(n): [word.word for part in parts for word in part.words] for n, parts in enumerate(heard)}
                errors = count_errors({str(n): words for n, (_, words) in enumerate(valid)}, found).rate
                accepted = [sum(bool(recognizer.transcribe(x, RATE)) for x in kind) for kind in others.values()]
                rows.append([work.name, limit, rejected, errors, *accepted])
    header = "Model", "Limit", f"Rejected of {len(valid)}", "Their word errors %"
    table(args.set, [*header, *(f"{name} accepted, of {len(kind)}" for name, kind in others.items())], rows)


if __name__ == "__main__":
    main()
