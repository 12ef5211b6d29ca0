"""From a model of single tokens to one of units tied by context: align, grow the tree, widen the output."""

import logging
from dataclasses import replace

import numpy as np

from asr_fst.align.paths import UnitPath, best_units, units_of
from asr_fst.errors import InputError
from asr_fst.features.fbank import cepstral_basis
from asr_fst.features.utterances import Utterance, Utterances
from asr_fst.hmm.context_tree import ContextTree, Statistics, grow_tree
from asr_fst.hmm.hmms import Hmms
from asr_fst.nn.trained import TrainedModel
from asr_fst.train.examples import Examples
from asr_fst.train.processes import Processes
from asr_fst.train.settings import TrainSettings

logger = logging.getLogger(__name__)
_MAX_UTTERANCES = 20_000  # far more than a tree of thousands of leaves needs


def _describe(utterance: Utterance, path: UnitPath, step: float) -> np.ndarray:
    """A vector for each unit: the cepstra at its start, its middle and its end."""
    frames, bins = utterance.frames.shape
    cepstra = (utterance.frames - utterance.mean) @ cepstral_basis(bins)
    places = step * np.column_stack([path.start, (path.start + path.end) / 2, path.end])
    return cepstra[np.minimum(places.astype(int), frames - 1)].reshape(len(places), -1)


def _statistics(model: TrainedModel, examples: Examples, utterances: Utterances) -> Statistics:
    statistics: Statistics = {}
    for utterance in utterances:
        emissions = model.utterance_emissions(examples.features, utterance)
        if np.isnan(emissions).any():
            continue
        path = best_units(examples.graphs.graph(utterance.words), model.info.hmms, emissions)
        if not path.complete or not len(path.arcs):
            continue
        tokens = [0, *units_of(path.arcs).tolist(), 0]
        vectors = _describe(utterance, path, model.info.network.subsampling / model.info.network.upsampling)
        for index, row in enumerate(np.column_stack([np.ones(len(vectors)), vectors, vectors**2])):
            context = tokens[index], tokens[index + 1], tokens[index + 2]
            statistics[context] = statistics.get(context, 0) + row
    return statistics


def tie_units(model: TrainedModel, tree: ContextTree) -> TrainedModel:
    """Each tied unit starts with its token's output weights and transitions, and its share of the probability."""
    old = model.info.hmms
    hmms = replace(Hmms.for_tokens(old.topology, tree.num_units), costs=old.costs[tree.tokens])
    sources = np.zeros(hmms.num_columns, np.int64)
    sources[hmms.columns] = old.columns[tree.tokens]
    weights = model.network.learned()
    weights["output.weight"], bias = weights["output.weight"][sources], weights["output.bias"][sources]
    weights["output.bias"] = bias - bias.new_tensor(np.log(np.bincount(sources)[sources]))
    tied = TrainedModel.untrained(replace(model.info, hmms=hmms, tree=tree), model.device)
    tied.network.load_learned(weights)
    return tied


def learn_tree(model: TrainedModel, examples: Examples, settings: TrainSettings, processes: Processes) -> ContextTree:
    """The tree that suits the model's alignments."""
    chosen = examples.usable.spread(_MAX_UTTERANCES).take(slice(processes.rank, None, processes.count))
    statistics: Statistics = {}
    for part in processes.gather(_statistics(model, examples, chosen)):
        statistics |= {context: statistics.get(context, 0) + sums for context, sums in part.items()}
    if not statistics:
        raise InputError("no token was aligned, so no context tree can be grown", examples.name)
    tree = grow_tree(
        statistics,
        len(model.tokens),
        leaves=settings.leaves,
        min_count=settings.leaf_count,
        triphone=settings.context == "triphone",
        silence=examples.graphs.lang.silence,
    )
    logger.info("the tree ties %d tokens in context into %d units", len(statistics), tree.num_units - 1)
    return tree
