"""Aligns transcripts with a trained model, and writes the times of words and tokens."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asr_fst.align.aligner import Aligner
from asr_fst.align.textgrid import file_stem, textgrid
from asr_fst.align.words import WORST_FIT, unit_scores, word_spans
from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.io.ctm import ctm_line
from asr_fst.jobs.outputs import whole_dir
from asr_fst.jobs.progress import progress
from asr_fst.lang.lang import Lang
from asr_fst.lang.reserved import some
from asr_fst.lattice.hypothesis import Word
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.trained import TrainedModel
from asr_fst.search.free_loop import unit_cost_for

logger = logging.getLogger(__name__)


def _tiers(info: ModelInfo, words: Sequence[str], units: np.ndarray, duration: float) -> dict[str, list[Word]]:
    start, end = (np.minimum(units[edge] * info.frame_shift, duration).round(3) for edge in ("start", "end"))
    first, last, scores = word_spans(units, len(words))
    tokens = [info.tokens[token] for token in units["token"]]
    return {
        "words": list(map(Word, words, start[first].tolist(), end[last - 1].tolist(), scores.tolist())),
        "phones": list(map(Word, tokens, start.tolist(), end.tolist(), unit_scores(units["misfit"]).tolist())),
    }


def write_alignments(
    lang_dir: Path, model_dir: Path, feats: Path, out: Path, *, textgrids: bool = False, shard: str | None = None
) -> None:
    """Writes words.ctm, phones.ctm, failed.txt, misfits.txt and any TextGrids."""
    lang, model, features = Lang.load(lang_dir), TrainedModel.load(model_dir), Features.load(feats).with_current_texts()
    (info := model.info).check_tokens(lang.tokens, lang_dir)
    aligner = Aligner(info.hmms, info.tree, info.frame_shift, lang.silence, lang.sil_prob, unit_cost_for(model_dir))
    pronunciations, utterances = TranscriptGraphs(lang).pronunciations, features.originals.shard(shard)
    failed: dict[str, str] = {}
    misfits: dict[str, str] = {}
    with (
        whole_dir(out, "words.ctm") as folder,
        (folder / "words.ctm").open("w", encoding="utf-8") as word_file,
        (folder / "phones.ctm").open("w", encoding="utf-8") as phone_file,
    ):
        for utterance in progress(utterances, "aligning"):
            words = lang.clean(utterance.words)
            if missing := [word for word in words if not pronunciations(word)]:
                failed[utterance.id] = f"no pronunciation of {some(missing)}"
                continue
            emissions = model.utterance_emissions(features, utterance)
            try:
                units = aligner.follow(list(map(pronunciations, words)), emissions)
            except InputError as error:
                failed[utterance.id] = str(error)
                continue
            duration = round(len(utterance.frames) * features.frontend.frame_shift, 3)
            tiers = _tiers(info, words, units, duration)
            if words and (score := np.mean([word.confidence or 0 for word in tiers["words"]])) < WORST_FIT:
                misfits[utterance.id] = f"{score:.3f}"
            for file, intervals in zip((word_file, phone_file), tiers.values(), strict=True):
                file.writelines(ctm_line(utterance.id, *interval) for interval in intervals)
            if textgrids:
                (folder / f"{file_stem(utterance.id)}.TextGrid").write_text(textgrid(tiers, duration), encoding="utf-8")
        if failed and len(failed) == len(features.originals):
            name, cause = min(failed.items())
            raise InputError(f"no utterance can be aligned; the first is {name}: {cause}", feats)
        for name, listed in (("failed.txt", failed), ("misfits.txt", misfits)):
            (folder / name).write_text("".join(f"{k} {v}\n" for k, v in listed.items()), encoding="utf-8")
    if failed:
        message = "%d utterances cannot be aligned (%s); %s says why"
        logger.warning(message, len(failed), some([*failed]), out / "failed.txt")
    if misfits:
        message = "%d transcripts do not fit their audio (%s); %s lists them"
        logger.warning(message, len(misfits), some([*misfits]), out / "misfits.txt")
    logger.info("%s: aligned %d of %d utterances", out, len(utterances) - len(failed), len(utterances))
