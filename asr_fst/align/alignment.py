"""Aligns transcripts with a trained model, and writes the times of words and tokens."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asr_fst.align.textgrid import Interval, textgrid, textgrid_name
from asr_fst.align.viterbi import Alignment, Segment, align
from asr_fst.errors import InputError
from asr_fst.features.feature_dir import Features, Utterance
from asr_fst.graph.batch import MAX_CELLS, GraphBatch
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.io.ctm import ctm_line
from asr_fst.jobs.outputs import whole_dir
from asr_fst.jobs.progress import progress
from asr_fst.jobs.shards import select_shard
from asr_fst.lang.lang import Lang
from asr_fst.lang.reserved import some
from asr_fst.nn.model_dir import ModelInfo
from asr_fst.nn.trained import TrainedModel

logger = logging.getLogger(__name__)


def _tiers(info: ModelInfo, utterance: Utterance, alignment: Alignment, duration: float) -> dict[str, list[Interval]]:
    def timed(segments: Sequence[Segment], names: Sequence[str]) -> list[Interval]:
        shift = info.frame_shift
        return [(round(s.start * shift, 3), min(round(s.end * shift, 3), duration), names[s.label]) for s in segments]

    return {"words": timed(alignment.words, utterance.words), "phones": timed(alignment.units, info.unit_names)}


def write_alignments(
    lang_dir: Path, model_dir: Path, feats: Path, out: Path, *, textgrids: bool = False, shard: str | None = None
) -> None:
    """Writes words.ctm, phones.ctm, failed.txt (each utterance that has no alignment, and why) and any TextGrids."""
    lang, model, features = Lang.load(lang_dir), TrainedModel.load(model_dir), Features.load(feats).with_current_texts()
    model.info.check_tokens(lang.tokens, lang_dir)
    graphs, utterances = TranscriptGraphs(lang, model.info.tree), select_shard(features.originals, shard)
    failed: dict[str, str] = {}
    with (
        whole_dir(out, "words.ctm") as folder,
        (folder / "words.ctm").open("w", encoding="utf-8") as words,
        (folder / "phones.ctm").open("w", encoding="utf-8") as phones,
    ):
        for written in progress(utterances, "aligning"):
            utterance = replace(written, words=lang.clean(written.words))
            if missing := [word for word in utterance.words if not graphs.pronunciations(word)]:
                failed[utterance.id] = f"no pronunciation of {some(missing)}"
                continue
            graph = GraphBatch.expand([graphs.graph(utterance.words)], model.info.hmms)
            if graph.sizes[0] * model.info.network.output_frames(len(utterance.frames)) > MAX_CELLS:
                failed[utterance.id] = "too long; cut it into pieces of a few minutes at most"
                continue
            if not (alignment := align(graph, model.utterance_emissions(features, utterance))):
                failed[utterance.id] = "too short for its transcript"
                continue
            duration = round(len(utterance.frames) * features.frontend.frame_shift, 3)
            tiers = _tiers(model.info, utterance, alignment, duration)
            for file, intervals in zip((words, phones), tiers.values(), strict=True):
                file.writelines(ctm_line(utterance.id, text, start, end) for start, end, text in intervals)
            if textgrids:
                (folder / textgrid_name(utterance.id)).write_text(textgrid(tiers, duration), encoding="utf-8")
        if failed and len(failed) == len(features.originals):
            name, cause = min(failed.items())
            raise InputError(f"no utterance can be aligned; the first is {name}: {cause}", feats)
        (folder / "failed.txt").write_text("".join(f"{k} {v}\n" for k, v in failed.items()), encoding="utf-8")
    if failed:
        logger.warning(
            "%d utterances cannot be aligned (%s); %s says why", len(failed), some([*failed]), out / "failed.txt"
        )
    logger.info("%s: aligned %d of %d utterances", out, len(utterances) - len(failed), len(utterances))
