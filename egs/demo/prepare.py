"""The demo corpus. It is synthetic: espeak-ng speaks sentences of a small grammar, in many voices and in noise.

Only the verb, two words earlier, tells "sift the flour" from "pick the flower". So the first pass, with a bigram,
has to guess, and rescoring with a trigram can put it right.
"""

import csv
import ctypes
import logging
import random
import re
import shutil
from pathlib import Path

import numpy as np
import soundfile
import soxr

from asr_fst import DataDir, InputError, read_source, whole_dir

RATE = 16000
SIZES = {"train": (36, 14), "dev": (6, 20), "test": (8, 20)}  # voices, and sentences for each
LM_SENTENCES = 5000

OBJECTS = {
    "sift": "flour sand",
    "pick": "flower rose bean",
    "eat": "pear cake meat",
    "match": "pair sock",
    "raise": "sail flag",
    "start": "sale car clock",
    "tell": "tale joke",
    "pull": "tail rope cart",
    "greet": "knight king queen",
    "enjoy": "night show",
    "feed": "goat cat bear",
    "wear": "coat hat cap",
    "wash": "boat pan van",
    "cross": "lake road sea",
}
OPENINGS = ["", "", "please", "now", "we", "you can", "they will"]
DETERMINERS = ["the", "my", "your", "this"]
ENDINGS = ["at {hour}", "by {hour}", "for {minutes} minutes", "today", "again", "", ""]
HOURS = ["one", "two", "three", "four", "five", "six", "eight", "nine"]
MINUTES = ["fifteen", "fifty", "sixteen", "sixty", "ten"]

# Variants of espeak-ng that sound like people.
VOICES = """m1 m2 m3 m4 m5 m6 m7 m8 f1 f2 f3 f4 f5 Alex Alicia Andrea Andy Annie AnxiousAndy Denis Diogo Gene Gene2
Henrique Hugo Jacky Lee Marco Mario Michael Mike Nguyen adam anika antonio aunty belinda benjamin boris caleb david
ed edward gustave iven john linda max michel miguel norbert pablo paul pedro quincy rob robert steph travis victor
zac""".split()  # noqa: SIM905


def sentence(rng: random.Random) -> list[str]:
    verbs = rng.sample(sorted(OBJECTS), rng.choice([1, 2]))
    clauses = [f"{verb} {rng.choice(DETERMINERS)} {rng.choice(OBJECTS[verb].split())}" for verb in verbs]
    ending = rng.choice(ENDINGS).format(hour=rng.choice(HOURS), minutes=rng.choice(MINUTES))
    return f"{rng.choice(OPENINGS)} {rng.choice([' and ', ' then ']).join(clauses)} {ending}".split()


class Event(ctypes.Structure):
    _fields_ = [
        ("type", ctypes.c_int),
        ("message", ctypes.c_uint),
        ("text_position", ctypes.c_int),
        ("length", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    ]


class Espeak:
    """The espeak-ng library. What it says depends on all that this process has had it say before."""

    WORD, PHONEME = 1, 7
    SPEED, VOLUME, PITCH = 1, 2, 3
    CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(Event))

    def __init__(self) -> None:
        try:
            import espeakng_loader
        except ImportError:
            raise InputError("the demo makes its speech with espeak-ng: pip install espeakng-loader") from None
        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        self.library.espeak_TextToPhonemes.restype = ctypes.c_char_p
        synchronous, phoneme_events = 2, 1
        data = espeakng_loader.get_data_path().encode()
        self.rate = self.library.espeak_Initialize(synchronous, 0, data, phoneme_events)
        self.library.espeak_ng_SetRandSeed(ctypes.c_long(1))
        self.callback = self.CALLBACK(self.receive)
        self.library.espeak_SetSynthCallback(self.callback)
        self.chunks: list[bytes] = []
        self.events: list[tuple[int, float, bytes]] = []

    def receive(self, samples, count, events) -> int:
        self.chunks.append(ctypes.string_at(samples, 2 * count) if count else b"")
        for event in events:
            if not event.type:
                break
            self.events.append((event.type, event.milliseconds / 1000, event.name))
        return 0

    def phones(self, word: str) -> list[str]:
        self.library.espeak_SetVoiceByName(b"en-us")
        text = ctypes.c_char_p(word.encode())
        spaced = self.library.espeak_TextToPhonemes(ctypes.byref(text), 1, ord(" ") << 8).decode()
        return re.sub("[',#2]", "", spaced).split()

    def say(self, words: list[str], voice: str, speed: int, pitch: int) -> tuple[np.ndarray, list[tuple[float, float]]]:
        """The samples, and when each word starts and ends."""
        self.library.espeak_SetVoiceByName(f"en-us+{voice}".encode())
        for parameter, value in ((self.SPEED, speed), (self.VOLUME, 50), (self.PITCH, pitch)):
            self.library.espeak_SetParameter(parameter, value, 0)
        self.chunks, self.events = [], []
        text = " | ".join(words).encode()  # The bar keeps a phrase such as "for the" from becoming one word.
        self.library.espeak_Synth(text, ctypes.c_size_t(len(text) + 1), 0, 1, 0, 1, None, None)
        samples = np.frombuffer(b"".join(self.chunks), np.int16).astype(np.float32) / 32768
        return soxr.resample(samples, self.rate, RATE), self.word_times()

    def word_times(self) -> list[tuple[float, float]]:
        """A word lasts from its first phoneme until the next word or pause."""
        phonemes, word = [], -1
        for kind, time, name in self.events:
            word += kind == self.WORD
            if kind == self.PHONEME:
                phonemes.append((word, time, name))
        times: dict[int, tuple[float, float]] = {}
        for (word, start, name), (_, end, _) in zip(phonemes, phonemes[1:], strict=False):
            if not name.startswith(b"_"):
                times[word] = times.get(word, (start,))[0], end
        return list(times.values())


def add_noise(speech: np.ndarray, rng: random.Random) -> np.ndarray:
    """Noise between white and pink, 3 to 20 dB below the speech."""
    spectrum = np.fft.rfft(np.random.default_rng(rng.getrandbits(32)).standard_normal(2 ** len(speech).bit_length()))
    noise = np.fft.irfft(spectrum / np.linspace(1, 100, len(spectrum)) ** rng.uniform(0, 0.5))[: len(speech)]
    return speech + noise * speech.std() / noise.std() * 10 ** (-rng.uniform(3, 20) / 20)


def record_set(espeak: Espeak, name: str, voices: list[str], count: int, folder: Path, rng: random.Random) -> None:
    rows, ctm = [("id", "audio", "speaker", "text")], []
    for voice in voices:
        speed, pitch = rng.uniform(150, 190), rng.randint(35, 65)
        for index in range(count):
            utterance, words = f"{voice.lower()}-{index:03d}", sentence(rng)
            speech, times = espeak.say(words, voice, round(speed * rng.uniform(0.85, 1.15)), pitch)
            before, after = (rng.randint(RATE // 20, RATE // 5) for _ in range(2))
            audio = add_noise(np.pad(speech, (before, after)), rng)
            soundfile.write(folder / "wav" / f"{utterance}.wav", audio.clip(-1, 1), RATE)
            rows.append((utterance, f"wav/{utterance}.wav", voice.lower(), " ".join(words)))
            for word, (start, end) in zip(words, times, strict=True):
                ctm.append(f"{utterance} 1 {start + before / RATE:.3f} {end - start:.3f} {word}\n")
    with (folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / f"{name}.ctm").write_text("".join(ctm))


def download(folder: Path) -> Path:
    """Makes the corpus; nothing is fetched. No dev or test voice is heard in training."""
    logging.getLogger("asr_fst").info(
        "The demo's speech is synthetic, made by espeak-ng; the an4 recipe has real speech."
    )
    espeak, rng = Espeak(), random.Random(0)
    voices = rng.sample(VOICES, len(VOICES))
    with whole_dir(folder / "synthetic", "lexicon.txt") as new:
        (new / "wav").mkdir()
        for name, (speakers, count) in SIZES.items():
            record_set(espeak, name, [voices.pop() for _ in range(speakers)], count, new, rng)
        sentences = [sentence(rng) for _ in range(LM_SENTENCES)]
        (new / "lm_text.txt").write_text("".join(" ".join(words) + "\n" for words in sentences))
        vocabulary = sorted({word for words in sentences for word in words})
        (new / "lexicon.txt").write_text("".join(f"{w} {' '.join(espeak.phones(w))}\n" for w in vocabulary))
    return folder / "synthetic"


def prepare(corpus: Path, local: Path) -> dict[str, DataDir]:
    """`local` also gets the true word times of each set, as train.ctm, dev.ctm and test.ctm."""
    for name in ("lexicon.txt", "lm_text.txt", *(f"{name}.ctm" for name in SIZES)):
        shutil.copyfile(corpus / name, local / name)
    return {name: read_source(corpus / f"{name}.csv") for name in SIZES}
