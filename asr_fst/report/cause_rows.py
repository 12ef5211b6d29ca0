"""The causes of errors as a table, for the closing text and the page alike."""

from collections.abc import Iterator

from asr_fst.lang.reserved import some
from asr_fst.report.causes import Causes, Missing, Training

WEIGHT_NAMES = {"lm_weight": "LM weight", "word_penalty": "word penalty"}


def duration_text(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"


def _among(checked: int, utterances: int) -> str:
    return f"{checked:,}" if checked == utterances else f"a sample of {checked:,} (of {utterances:,})"


def _by_cause(counts: dict[str, int]) -> str:
    listed = [f"{count:,}: {cause[:70]}" for cause, count in list(counts.items())[:2]]
    return f" ({'; '.join(listed + ['...'] * (len(counts) > 2))})" if counts else ""


def _missing(missing: Missing, unit: str) -> str:
    if not missing.words:
        return "none"
    text = f"{missing.share:.1f}% of dev's {unit}s, {len(missing.words):,} distinct: {some(missing.words)}"
    text += f"; {missing.only_lm_lacks:,} are in the lexicon, but not in the LM" * bool(missing.only_lm_lacks)
    return text + f"; spelling them out leaves {missing.lost:.1f}% wrong" * missing.open_vocabulary


def _training(training: Training, causes: Causes) -> Iterator[tuple[str, str]]:
    among = _among(training.checked, training.utterances)
    if training.rate is not None:
        sample = f"{training.rate:.1f}% on a sample of {training.sampled:,} utterances"
        yield "errors on the training set", f"{sample}; dev's first pass has {causes.first_pass_rate:.1f}%"
    speech = f" of {duration_text(causes.hours)}" if causes.hours else ""
    yield (
        "misfit of its transcripts",
        f"median {training.misfit:.1f} nats a second after {training.epochs} epochs{speech}",
    )
    yield "transcripts that look wrong", f"{training.suspects:,} of {among}"
    yield "left out of training", f"{sum(training.left_out.values()):,} of {among}{_by_cause(training.left_out)}"


def cause_rows(causes: Causes, unit: str) -> Iterator[tuple[str, str]]:
    """The name of each figure, and its value in words."""
    if causes.missing:
        yield "words missing from the lexicon", _missing(causes.missing, unit)
    if found := causes.perplexity:
        baseline = f"; a trigram of the training transcripts has {found.transcripts:,.1f}" if found.transcripts else ""
        yield "perplexity on dev", f"{found.lm:,.1f}{baseline}"
    if search := causes.search:
        text = (
            f"{search.rate:.1f}% errors on the best paths of {_among(search.checked, search.utterances)} dev lattices"
        )
        yield "oracle rate", text + f"; {search.unfinished:,} reached no final state" * bool(search.unfinished)
    if causes.training:
        yield from _training(causes.training, causes)
    elif not causes.pretrained:
        yield "errors on the training set", "not measured; stage 6 (decode) of run.sh does that"
    if causes.skipped:
        yield "left out by --skip-bad", f"{sum(causes.skipped.values()):,}{_by_cause(causes.skipped)}"
    if causes.edges is not None:
        edges = [f"{WEIGHT_NAMES[edge['name']]} {edge['value']:g}" for edge in causes.edges]
        yield "weights at the edge of their grid", ", ".join(edges) or "none"
