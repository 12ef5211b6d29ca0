"""Aligning and cutting an hour of joined LibriSpeech with a damaged text, from the bench set's emissions."""

import argparse
import json
import pickle
import resource
import sys
import time
from pathlib import Path
from string import ascii_uppercase as LETTERS
from types import SimpleNamespace

import numpy as np
from harness import best_time, options, run, table

from asr_fst import TextAligner
from asr_fst.align.boundaries import sound_cues
from asr_fst.cli.segment import command as segment
from asr_fst.features.segments import fitted
from asr_fst.io.audio import read_audio_file
from asr_fst.lang.lang import read_tokens
from asr_fst.longform.alignment import AlignedWord, Alignment, Status
from asr_fst.longform.cutting import Cutter
from asr_fst.longform.text_aligner import Heard
from asr_fst.recognize.greedy import greedy_words
from asr_fst.scoring.errors import count_errors
from asr_fst.search.emissions import Emissions
from asr_fst.textio import read_transcripts

SHIFT, RATE = 0.02, 16000
PEERS = """
import json, sys, time, numpy as np
saved = np.load(sys.argv[2])
scores, tokens, lines = saved["scores"], saved["tokens"].tolist(), saved["lines"].tolist()
if sys.argv[1] == "torchaudio":
    import torch, torchaudio
    torch.set_num_threads(1)
    targets = torch.tensor([[tokens.index(c) for c in " ".join(lines).replace(" ", "|")]], dtype=torch.int32)
    start = time.perf_counter()
    torchaudio.functional.forced_align(torch.from_numpy(scores)[None], targets)
else:
    import ctc_segmentation as c
    config = c.CtcSegmentationParameters(char_list=tokens, index_duration=0.02)
    texts = [np.array([tokens.index(x) for x in line.replace(" ", "|")]) for line in lines]
    start = time.perf_counter()
    truth, begins = c.prepare_token_list(config, texts)
    times, chances, _ = c.ctc_segmentation(config, scores, truth)
    c.determine_utterance_segments(config, begins, chances, times, lines)
print(json.dumps([time.perf_counter() - start]))
"""


def new_aligner(data: Path) -> TextAligner:
    return TextAligner(SimpleNamespace(tokens=read_tokens(data / "tokens.txt"), frame_shift=SHIFT, folder=None))


def read_utterances(args: argparse.Namespace) -> tuple[list[tuple[list[str], np.ndarray, np.ndarray]], float]:
    """The words, emissions and cues of the first hour, or for dev of the rest; and the seconds that the cues took."""
    utterances, frames, spent = [], 0, 0.0
    for part in ("test-other", "dev-clean"):
        emissions = Emissions(args.data / f"{part}.npz")
        for name, words in sorted(read_transcripts(args.data / f"{part}.text").items()):
            scores = emissions[name].astype(np.float32)
            if (frames * SHIFT < 3600) != args.dev:
                path = Path(args.librispeech, part, *name.split("-")[:2], f"{name}.flac")
                samples, start = np.concatenate(list(read_audio_file(path, RATE))), time.process_time()
                utterances.append((words, scores, fitted(sound_cues(samples, RATE), 2 * len(scores))))
                spent += time.process_time() - start
            frames += len(scores)
    return utterances, spent


def joined(utterances: list) -> tuple[Heard, list[str]]:
    words, scores, cues = zip(*utterances, strict=True)
    heard = Heard(np.concatenate(scores), np.concatenate(cues), sum(map(len, scores)) * SHIFT)
    return heard, [" ".join(own) for own in words]


def damage(utterances: list, rng: np.random.Generator, extra: list[str]) -> list[list[tuple[str, int]]]:
    """Lines of words, each with its place in the true text; -1 is a wrong word, and -2 one that is not spoken.

    Half of those come as one passage, and the others one by one.
    """
    everything, lines, place = [word for words, _, _ in utterances for word in words], [], 0
    starts = np.cumsum([0, *(len(scores) * SHIFT for _, scores, _ in utterances)])
    gap = rng.choice(starts[starts < starts[-1] - 60])
    for (words, _, _), start in zip(utterances, starts, strict=False):
        others = [
            everything[k] if rng.random() < 0.1 else word for word in words for k in [rng.integers(len(everything))]
        ]
        if not gap <= start < gap + 60:
            lines.append([(new, place + k if new == words[k] else -1) for k, new in enumerate(others)])
        place += len(words)
    for line in (lines[k] for k in rng.integers(len(lines), size=100)):
        line.insert(rng.integers(len(line) + 1), (everything[rng.integers(len(everything))], -2))
    first = rng.integers(len(extra) - 100)
    lines.insert(rng.integers(len(lines)), [(word, -2) for word in extra[first : first + 100]])
    return lines


def cut_up(alignment: Alignment, clean: list[AlignedWord], limit: str) -> tuple[np.ndarray, float]:
    """Which true words `segment` keeps with its defaults, and the word errors of all that it keeps."""
    defaults = {option.name: option.default for option in segment.params}
    cuts = Cutter(defaults["shortest"], defaults["longest"], defaults[limit]).cuts(alignment)
    kept, middles, said, written = np.zeros(len(clean), bool), np.mean([word[1:3] for word in clean], 1), {}, {}
    for cut in (cut for cut in cuts if not cut.cause):
        kept[inside := slice(*middles.searchsorted(cut[:2]))] = True
        said[str(cut.start)], written[str(cut.start)] = [word.word for word in clean[inside]], cut.text.split()
    return kept, count_errors(said, written).rate


def without_text(aligner: TextAligner, utterances: list) -> list[float]:
    heard, lines = joined(utterances)
    clean = [word for word in aligner.align_heard(heard, "\n".join(lines)).words if word.sentence >= 0]
    words = greedy_words(heard.log_probs, aligner.model.tokens, confidences=True).timed(SHIFT)
    kept, errors = cut_up(Alignment.of_transcript(words, heard.duration), clean, "min_confidence")
    return [count_errors({"": [w.word for w in clean]}, {"": [w.word for w in words]}).rate, 100 * kept.mean(), errors]


def accuracy(aligner: TextAligner, utterances: list, seed: int, extra: list[str]) -> list[object]:
    heard, clean_lines = joined(utterances)
    lines = damage(utterances, np.random.default_rng(seed), extra)
    alignment = aligner.align_heard(heard, "\n".join(" ".join(word for word, _ in line) for line in lines))
    clean, found = (
        [word for word in each.words if word.status != Status.UNTRANSCRIBED]
        for each in (aligner.align_heard(heard, "\n".join(clean_lines)), alignment)
    )
    places = np.array([place for line in lines for _, place in line])
    times, true_times = (np.array([word[1:3] for word in words]) for words in (found, clean))
    near = (abs(times - true_times[places]).max(1) <= 0.1001)[places >= 0]
    marked = np.array([word.status != Status.SPOKEN for word in found])
    kept, errors = cut_up(alignment, clean, "min_score")
    whole = [kept[[place for _, place in line]].all() for line in lines if min(place for _, place in line) >= 0]
    shares = near, marked[places == -2], marked[places == -1], marked[places >= 0], whole, kept
    return [seed, *(100 * float(np.mean(share)) for share in shares), errors]


def timed(args: argparse.Namespace) -> None:
    """In a process of its own, for its peak memory. Each further hour is a copy, with its letters swapped."""
    utterances, extra = pickle.loads((args.work / "hour.pickle").read_bytes())
    aligner, rng, hour = new_aligner(args.data), np.random.default_rng(0), joined(utterances)[0]
    tokens, text, scores = aligner.model.tokens, "", np.tile(hour.log_probs, (args.copies, 1))
    for shift, part in enumerate(np.split(scores, args.copies)):
        swapped = LETTERS[shift:] + LETTERS[:shift]
        part[:, [tokens.ids[c] for c in swapped]] = part[:, [tokens.ids[c] for c in LETTERS]]
        lines = (" ".join(word for word, _ in line) + "\n" for line in damage(utterances, rng, extra))
        text += "".join(lines).translate(str.maketrans(LETTERS, swapped))
    heard = Heard(scores, np.tile(hour.cues, (args.copies, 1)), args.copies * hour.duration)
    aligner.align_heard(joined(utterances[:1])[0], "A")
    seconds = best_time(lambda: aligner.align_heard(heard, text), 2)
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def against_peer(args: argparse.Namespace, peer: str, python: str, utterances: list) -> list[object]:
    """With the clean text, since neither peer can skip a word."""
    aligner, (heard, lines) = new_aligner(args.data), joined(utterances)
    np.savez(path := args.work / "peer.npz", scores=heard.log_probs, tokens=list(aligner.model.tokens), lines=lines)
    own = best_time(lambda: aligner.align_heard(heard, "\n".join(lines)))
    other = min(run(python, "-c", PEERS, peer, path).result[0] for _ in range(2))
    return [peer, round(heard.duration / 60), own, other, other / own]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--librispeech", type=Path, required=True, help="the folder with dev-clean and test-other")
    parser.add_argument("--torchaudio-python", help="a Python that has torchaudio 2.8")
    parser.add_argument("--segmentation-python", help="a Python that has ctc-segmentation")
    parser.add_argument("--dev", action="store_true", help="measure only accuracy, on what follows the hour")
    parser.add_argument("--copies", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.copies:
        return timed(args)
    utterances, cue_seconds = read_utterances(args)
    with (args.data / "lm_text.txt").open() as file:
        extra = file.read(1 << 20).split()
    aligner = new_aligner(args.data)
    header = "Seed", "Right words within 0.1 s", "Unspoken marked", "Wrong marked", "Right marked"
    header += "Undamaged sentences kept", "Words kept", "Errors in those"
    table("Damaged text, in percent", header, [accuracy(aligner, utterances, seed, extra) for seed in range(3)])
    table("No text, in percent", ("Word errors", "Words kept", "Errors in those"), [without_text(aligner, utterances)])
    if args.dev:
        return None
    args.work.mkdir(parents=True, exist_ok=True)
    (args.work / "hour.pickle").write_bytes(pickle.dumps((utterances, extra)))
    rows = [[n, *run(sys.executable, *sys.argv, "--copies", n).result, n * cue_seconds] for n in (1, 10)]
    table("Emissions aside", ("Hours", "Seconds", "Peak MB", "Seconds more for the sound's cues"), rows)
    ten_minutes = int(np.cumsum([len(scores) * SHIFT for _, scores, _ in utterances]).searchsorted(600))
    peers = [("torchaudio", args.torchaudio_python, ten_minutes), ("ctc-segmentation", args.segmentation_python, None)]
    rows = [against_peer(args, peer, python, utterances[:count]) for peer, python, count in peers if python]
    return table("Beside peers", ("Peer", "Minutes", "Our seconds", "Its seconds", "Ratio"), rows)


if __name__ == "__main__":
    main()
