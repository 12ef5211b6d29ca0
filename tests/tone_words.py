"""A corpus whose letters are tones, and a streaming model that learns it in seconds."""

import numpy as np
import soundfile

RATE = 16000
WORDS = ["go", "stop", "east", "no", "tape", "top"]
PHRASES = "go east\nstop\nno tape\n"
_PITCHES = dict(zip("aegnopst", 300 * 1.36 ** np.arange(8), strict=True))


def say(text, rng):
    """The samples, and when each word ends. A comma is a pause of two seconds."""
    parts, ends = [np.zeros(RATE // 5)], []
    for word in text.split():
        for letter in word.strip(","):
            time = np.arange(rng.integers(RATE // 10, RATE // 7)) / RATE
            parts.append(0.2 * np.sin(2 * np.pi * _PITCHES[letter] * time) * np.hanning(len(time)) ** 0.3)
        ends += [sum(map(len, parts)) / RATE] * (word != ",")
        parts.append(np.zeros(2 * RATE if word == "," else rng.integers(RATE // 20, RATE // 6)))
    samples = np.concatenate([*parts, np.zeros(RATE // 5)])
    return (np.round((samples + rng.normal(0, 1e-3, len(samples))) * 32768) / 32768).astype(np.float32), ends


def build(folder, cli):
    """Makes lang, model, the graph dirs loop and phrases, and the export folders export-loop and export-phrases."""
    rng, rows = np.random.default_rng(0), ["audio,text"]
    for number in range(120):
        text = " ".join(rng.choice(WORDS, rng.integers(1, 4)))
        soundfile.write(folder / f"{number}.wav", say(text, rng)[0], RATE)
        rows.append(f"{number}.wav,{text}")
    (folder / "table.csv").write_text("\n".join(rows))
    (folder / "lexicon.txt").write_text("".join(f"{word} {' '.join(word)}\n" for word in WORDS))
    (folder / "phrases.txt").write_text(PHRASES)
    lang, model = folder / "lang", folder / "model"
    cli("prepare-lang", "--lexicon", folder / "lexicon.txt", lang)
    cli("prepare-data", folder / "table.csv", folder / "data")
    cli("compute-fbank", folder / "data", folder / "feats")
    network = "--front-channels 8 --width 40 --layers 2 --adapt utterance --topology lr2 --subsampling 3"
    schedule = "--epochs 14 --batch-seconds 15 --precision float32 --warp 0 --bin-mask 0 --time-mask 0"
    cli("train", lang, folder / "feats", model, "--streaming", "true", *network.split(), *schedule.split())
    for name, lm in (("loop", []), ("phrases", [folder / "phrases.txt"])):
        cli("compile-hlg", lang, *lm, folder / name, "--model", model)
        cli("export-blob", folder / name, folder / f"export-{name}/graph.wfst", "--model", model)
        cli("export-c", model, folder / f"export-{name}")
    cli("export-onnx", model, folder / "export-loop")
    return folder
