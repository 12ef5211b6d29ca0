"""What `graph_loss` needs, from a lang dir and transcripts."""

from collections.abc import Sequence
from pathlib import Path

from asr_fst.errors import InputError
from asr_fst.graph.batch import GraphBatch
from asr_fst.graph.compile import choose_units
from asr_fst.graph.training import TranscriptGraphs
from asr_fst.lang.lang import Lang
from asr_fst.loss.graph_loss import topology_denominator
from asr_fst.textio import split_fields


class TrainingGraphs:
    """A network for these graphs has `num_columns` outputs. `denominator` is None for CTC, which needs none."""

    def __init__(self, lang_dir: str | Path, topology: str | Path = "ctc") -> None:
        self._transcripts = TranscriptGraphs(Lang.load(lang_dir))
        self._hmms, _ = choose_units(self._transcripts.lang, lang_dir, topology, None)
        self.num_columns, self.denominator = self._hmms.num_columns, topology_denominator(self._hmms)

    def __call__(self, texts: Sequence[str]) -> GraphBatch:
        """The graph of each text, with all its pronunciations and optional silence."""
        sentences = [self._transcripts.lang.clean(split_fields(text)) for text in texts]
        if missing := [word for words in sentences for word in words if not self._transcripts.pronunciations(word)]:
            raise InputError(f"neither {missing[0]} nor the unknown word has a pronunciation")
        return GraphBatch.expand([self._transcripts.graph(words) for words in sentences], self._hmms)
