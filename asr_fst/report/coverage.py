"""How well a lexicon and language models cover the words of data dirs."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import numpy as np

from asr_fst.data.datadir import check_data_dir, describe_size
from asr_fst.errors import InputError
from asr_fst.lang.lang import Lang
from asr_fst.lang.reserved import some
from asr_fst.lang.transcripts import Transcripts
from asr_fst.lm.model import load_lm


def _missing(counts: Counter[str], known: Container[str], where: str) -> str:
    words = [word for word, _ in counts.most_common() if word not in known]
    if not words:
        return f"  {where} has every word"
    share = sum(counts[word] for word in words) / counts.total()
    return f"  {where} lacks {len(words):,} of {len(counts):,} distinct words, {share:.2%} of the text: {some(words)}"


def lexicon_words(lang: Lang) -> set[str]:
    return {lang.words[word] for word in set(lang.prons.word.tolist())}


def lm_words(path: Path, lang: Lang) -> set[str]:
    return {lang.words[word] for word in np.unique(load_lm(path, lang.words, lang.clean).fst.ilabel).tolist()}


def describe_coverage(lang_dir: Path, data_dirs: Sequence[Path], lms: Sequence[Path]) -> Iterator[str]:
    """Lines about each data dir. An LM can only write words of the lexicon, so it lacks all that the lexicon lacks."""
    lang = Lang.load(lang_dir)
    vocabularies = {"the lexicon": lexicon_words(lang)} | {path.name: lm_words(path, lang) for path in lms}
    for folder in data_dirs:
        check_data_dir(folder)
        text, speakers, durations = (Transcripts.read(folder / name)[1] for name in ("text", "utt2spk", "utt2dur"))
        counts = (text.cleaned(lang.cleaner) if lang.cleaner else text).counts()
        try:
            seconds = sum(float(value) * count for value, count in durations.counts().items())
        except ValueError:
            raise InputError("a duration is not a number; fix-data-dir mends that", folder / "utt2dur") from None
        yield f"{folder.name}: {describe_size(len(text), len(speakers.counts()), seconds)}"
        yield from (_missing(counts, known, where) for where, known in vocabularies.items())
