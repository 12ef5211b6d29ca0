"""Finds the training utterances whose transcripts fit their audio worst."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from asr_fst.features.feature_dir import Features
from asr_fst.features.utterances import Utterances
from asr_fst.graph.batch import GraphBatch
from asr_fst.jobs.outputs import whole_dir
from asr_fst.jobs.progress import progress
from asr_fst.jobs.quiet import quietly
from asr_fst.loss.forward_backward import forward_backward
from asr_fst.loss.graph_loss import topology_denominator
from asr_fst.nn.trained import TrainedModel
from asr_fst.search.emissions import write_emissions
from asr_fst.train.fit_dir import EMISSIONS, LISTED, MARKER, Fit
from asr_fst.train.inputs import Inputs

_SAMPLE_UTTERANCES, _SAMPLE_SECONDS = 200, 600
_SPREADS, _LEAST_EXCESS = 5.0, 2.0  # by which a suspect's misfit passes the median


def misfit(transcript: GraphBatch, anything: GraphBatch | None, emissions: np.ndarray, frame_shift: float) -> float:
    """Minus the log of the share that a transcript's paths have among those of any units, in nats a second.

    No LM has a part in it. A wrong transcript stands out far more so than against each frame's best column.
    """
    lengths = np.array([len(emissions)])
    own, total = (forward_backward(g, emissions[:, None], lengths)[0][0] if g else 0 for g in (transcript, anything))
    return round(float(total - own) / (len(emissions) * frame_shift), 3)


def find_suspects(misfits: Mapping[str, float]) -> list[str]:
    """Those far above the median. The spread is that of the better half, which wrong transcripts hardly move."""
    low, median = np.percentile(list(misfits.values()), [16, 50])
    limit = median + max(_SPREADS * (median - low), _LEAST_EXCESS)
    return [name for name, value in misfits.items() if value > limit]


def _first(utterances: Utterances, frames: float) -> Utterances:
    """The utterances up to the one that fills so many frames."""
    return utterances.take(slice(utterances.lengths.cumsum().searchsorted(frames) + 1))


def write_fit(lang_dir: Path, model_dir: Path, feats: Path, out: Path, hours: float) -> Fit:
    """Checks a random sample of at most so many hours."""
    with whole_dir(out, MARKER) as folder:
        inputs, model = Inputs(lang_dir, feats, None), TrainedModel.load(model_dir)
        model.info.check_tokens(inputs.lang.tokens, lang_dir)
        everything, fbank = inputs.features.originals, inputs.features.frontend
        everything = everything.take(np.random.default_rng(0).permutation(len(everything)))
        features = Features(fbank, _first(everything, 3600 * hours / fbank.frame_shift))
        inputs.sets = [(str(feats), features)]
        with quietly():
            examples = inputs.examples(model.info)[0]
        usable, misfits = examples.usable, {}
        places = {name: index for index, name in enumerate(usable.names())}
        hmms = model.info.hmms
        anything = topology_denominator(hmms)
        for u in progress(usable, "fitting transcripts"):
            heard = model.utterance_emissions(features, u)
            misfits[u.id] = misfit(examples.expand([u.words], hmms), anything, heard, model.frame_shift)
        misfits = dict(sorted(misfits.items(), key=lambda item: -item[1]))
        sample = sorted(_first(usable, _SAMPLE_SECONDS / fbank.frame_shift).names()[:_SAMPLE_UTTERANCES])
        kept = sorted({*sample, *list(misfits)[:LISTED]})
        emissions = ((name, model.utterance_emissions(features, usable[places[name]])) for name in kept)
        write_emissions(folder / EMISSIONS, emissions, model.frame_shift)
        fit = Fit(len(everything), misfits, dict(sorted(examples.left_out.items())), find_suspects(misfits), sample)
        fit.save(folder)
    return fit
