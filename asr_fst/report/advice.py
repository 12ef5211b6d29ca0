"""From the causes of errors to the steps most likely to help.

Each rule yields steps with a rough guess of the points of dev's error rate at stake. The guesses only rank the steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

from asr_fst.lang.reserved import some
from asr_fst.report.cause_rows import WEIGHT_NAMES, duration_text
from asr_fst.report.causes import Causes
from asr_fst.report.results import SYSTEMS, Results
from asr_fst.search.settings import SearchSettings
from asr_fst.train.fit_dir import NO_PRONUNCIATION, TOO_LONG, TOO_SHORT

POOR_RATE = 25.0  # from here on, a result gets a warning
_FAIR_RATE = 10.0  # below this, only a fault gets a step, and not the want of more speech or text
_LEAST_GAIN = 1.0
_MANY = 0.05  # the share of utterances that is worth a step, however good the result
_LEARNED = 3.0  # the median misfit, in nats a second, of a model that has learned its training set
_FEWEST_HOURS = 0.25  # less is too little, whatever the figures say
_MENDS = {
    NO_PRONUNCIATION: "add the words that exp/log/check.log names to the lexicon",
    TOO_SHORT: 'correct those transcripts, or give the model more frames with --train-options "--subsampling 2"',
    TOO_LONG: "cut them into sentences",
}


class Step(NamedTuple):
    cause: str
    gain: float
    text: str


def _words(c: Causes) -> Iterator[Step]:
    if not (missing := c.missing) or not missing.lost:
        return
    words = missing.words
    if 2 * sum(any(map(str.isdigit, word)) for word in words) > len(words):
        mend = "Have numbers spelled out with --language CODE, such as en."
    elif 2 * sum(word[-1] in ".,;:!?" for word in words) > len(words):
        mend = "Have punctuation and letter case cleaned with --clean-text true."
    elif 2 * missing.only_lm_lacks > len(words):
        mend = "The given LM lacks them: estimate one that has every word of the lexicon with --lm-text FILE."
    elif missing.spelled and not missing.open_vocabulary:
        mend = "Add them with --lm-text FILE, a text that has such words, or spell them out with --open-vocabulary."
    elif missing.spelled:
        mend = "Add them with --lm-text FILE, a text that has such words."
    else:
        mend = "Add them to the --lexicon, or give --lm-text FILE, a text that has such words, for G2P to pronounce."
    text = f"{missing.share:.1f}% of dev is in words that the graph lacks ({some(words)}). {mend}"
    yield Step("missing words", min(1.5 * missing.lost, c.rate), text)  # A missing word also spoils its neighbours.


def _language_model(c: Causes) -> Iterator[Step]:
    if not (found := c.perplexity) or not found.transcripts:
        return
    if found.lm > 1.5 * found.transcripts:
        text = f"The LM suits this speech badly: its perplexity is {found.lm:,.0f}, and the training transcripts give "
        text += (
            f'{found.transcripts:,.0f}. Give text more like them with --lm-text FILE, or use them with --lm-text "".'
        )
        yield Step("unlike LM", c.rate * (1 - (found.transcripts / found.lm) ** 0.5), text)
    elif found.lm > max(0.8 * found.transcripts, 20) and c.rate >= _FAIR_RATE:
        text = f"The LM knows no more than the training transcripts (perplexity {found.lm:,.0f}). "
        gain = min(0.2 * c.rate, 0.5 * (c.rate - c.search.rate) if c.search else c.rate)
        yield Step("little text", gain, text + "Give more text of the same kind with --lm-text FILE.")


def _search(c: Causes) -> Iterator[Step]:
    if not (search := c.search):
        return
    usual, unfinished = SearchSettings(), search.unfinished / max(search.utterances, 1)
    narrowness = 1 - min(search.beam / usual.beam, (search.max_active / usual.max_active) ** 0.25, 1)
    if narrowness > 0.25 or unfinished >= _MANY:
        wider = f"--beam {usual.beam if search.beam < usual.beam else 1.5 * search.beam:g}"
        wider += f" --max-active {usual.max_active}" * (search.max_active < usual.max_active)
        text = f"The search may lose the right words: the best paths of its lattices have {search.rate:.1f}% errors. "
        yield Step("narrow search", search.rate * max(narrowness, unfinished), f"{text}Widen it with {wider}.")


def _weights(c: Causes) -> Iterator[Step]:
    for edge in c.edges or []:
        option = "--lm-weights" if edge["name"] == "lm_weight" else "--word-penalties"
        text = f"The best {WEIGHT_NAMES[edge['name']]}, {edge['value']:g}, is at the edge of its grid. "
        yield Step("grid", edge["gain"], f"{text}Try {option}={','.join(f'{value:g}' for value in edge['next'])}.")


def _acoustics(c: Causes) -> Iterator[Step]:
    lost = 1.5 * c.missing.lost if c.missing else 0
    speech = f" ({duration_text(c.hours)} now)" if c.hours else ""
    other = "" if c.on_encoder else ", or on a pretrained model: --encoder openai/whisper-small"
    more = f"Train on more speech from more speakers{speech}{other}."
    training, unexplained = c.training, max(c.rate - lost, 0)
    own = training.rate if training else None
    # MMI leaves the order of units to the LM, so its misfit is high. But the LM can recite a tiny training set unaided.
    recognised = own is not None and own < _FAIR_RATE / 2 and (c.hours or 0) >= _FEWEST_HOURS
    if training and training.misfit > _LEARNED and not recognised:
        epochs = max(training.epochs * (4 if training.misfit > 3 * _LEARNED else 2), 30)
        text = f"The model has not learned its training set (misfit {training.misfit:.1f}; a good one is under "
        text += f"{_LEARNED:g}). Train longer with --epochs {epochs}. If the misfit stays, listen to the training "
        text += "utterances in the report: the transcripts may belong to other audio."
        yield Step("few epochs", unexplained * training.misfit / (training.misfit + _LEARNED), text)
    if c.rate < _FAIR_RATE:
        return
    if c.pretrained:
        text = "The model mishears this speech. Adapt it with --init NAME, or try another with --pretrained NAME."
        yield Step("unlike model", 0.5 * min(c.search.rate if c.search else c.rate, unexplained), text)
        return
    if not training:
        text = "Run again with --stage 6, whose training figures tell too few epochs from too little speech."
        yield Step("not measured", 0.4 * unexplained, text)
    if own is not None and (gap := c.first_pass_rate - own - lost) > 0.3 * c.first_pass_rate:
        text = f"The first pass has {own:.1f}% errors on speech that it was trained on, and "
        yield Step("little speech", 0.6 * min(gap, unexplained), f"{text}{c.first_pass_rate:.1f}% on dev. {more}")
    elif c.hours and c.hours < _FEWEST_HOURS:
        yield Step("little speech", 0.3 * unexplained, more)


def _corpus(c: Causes) -> Iterator[Step]:
    def step(cause: str, share: float, text: str) -> list[Step]:
        return [Step(cause, max(c.rate * min(2 * share, 1), _LEAST_GAIN), text)] * (share >= _MANY)

    skipped = sum(c.skipped.values())
    text = f"--skip-bad left out {skipped:,} utterances or files. Mend those that data/skipped.txt lists."
    yield from step("skipped", skipped / max(skipped + c.utterances, 1), text)
    if not (training := c.training):
        return
    share = training.suspects / training.checked
    text = f"{share:.0%} of the training transcripts look wrong. Correct those of exp/fit/suspects.txt in "
    text += "data/train/text, or delete their lines there and run `asr-fst fix-data-dir data/train`."
    yield from step("wrong transcripts", share, text)
    for cause, count in training.left_out.items():
        text = f"Training leaves out {count / training.checked:.0%} of the utterances ({cause}): {_MENDS[cause]}."
        yield from step("left out", count / training.checked, text)


def next_steps(causes: Causes) -> list[Step]:
    """The best two at most. A good run gets none, and a poor one always gets one."""
    rules = (_words, _language_model, _search, _weights, _acoustics, _corpus)
    steps = sorted((step for rule in rules for step in rule(causes)), key=lambda step: -step.gain)
    if steps and steps[0].cause == "missing words":  # Its step already asks for more text.
        steps = [step for step in steps if step.cause != "little text"]
    if worthwhile := [step for step in steps if step.gain >= max(_LEAST_GAIN, steps[0].gain / 6)]:
        return worthwhile[:2]
    text = "No figure stands out. Listen to the worst utterances in the report, and check their transcripts."
    return [Step("unknown", 0, text)] * (causes.rate >= POOR_RATE)


def warning(results: Results) -> str:
    """A sentence if any set's result is poor, and else nothing. Only this looks at the test sets."""
    rates = {
        (name, system): score.total.rate
        for name, systems in results.scores.items()
        for system, score in systems.items()
        if system != "decode" or len(systems) == 1
    }
    if max(rates.values()) < POOR_RATE:
        return ""
    name, system = max(rates, key=lambda key: (rates[key] >= POOR_RATE, key[1] != "blob", rates[key]))
    unit = "word" if results.unit == "word" else "character"
    text = f"This is a poor result: {rates[name, system]:.0f}% {unit} errors on {name} ({SYSTEMS[system]})."
    if 2 * (dev := rates.get(("dev", system), 100)) < rates[name, system]:
        text += f" Dev has {dev:.0f}%, so its figures cannot say why: check the audio and transcripts of {name}, "
        text += "and put speech like it in the training and dev sets."
    return text
