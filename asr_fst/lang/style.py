"""Chooses the cleaning rules that suit a corpus, so that one which is clean already stays as it is."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import regex

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.cleaning import TAG, UNSPACED
from asr_fst.lang.language import base_language, has_dotless_i
from asr_fst.lang.reserved import is_ordinary
from asr_fst.lang.rules import Rules
from asr_fst.lang.spelling import Speller, token_text

_MARKS = "'-_ß"  # what the words of a clean text may have besides letters of its case
_PUNCTUATION = regex.compile(rf"[^\pL\pM\pN\p{{Cf}}{regex.escape(_MARKS)}]")
_SLIPS = 0.01  # the share of a clean text's words that may have punctuation or the other case
_SEGMENTED = 3  # Words of Chinese have fewer characters than this on average, and its clauses more.


def choose_rules(
    texts: Sequence[Mapping[str, int]],
    language: str = "",
    given: Collection[str] = (),
    tokens: SymbolTable | None = None,
    pretrained: bool = False,
) -> Rules:
    """`texts` are counts of fields. The words `given` by a lexicon or an LM set the case, or else the first text does.

    What fixed `tokens` can write is kept. If they are a `pretrained` model's, nothing else is.
    """
    sources = [_without_tags(counts) for counts in ([dict.fromkeys(given, 1)] if given else []) + [*texts]]
    first = sources[0] if sources else {}
    case = _case(first)
    # A lexicon's own words are left alone anyway, and they say little about how others are written.
    clean = [counts for counts in sources[bool(given) :] if _is_clean(counts)]
    marks = {mark for counts in clean for mark in {*_MARKS} & {*"".join(counts)}}
    if given and case == "upper":  # Prose is seldom in capitals, so BOYS' is a word there, and no end of a quotation.
        marks.add("'")
    split = bool(given) or not all(map(_is_segmented, sources)) or not any(map(_has_unspaced, sources))
    letters = "".join(sorted({*"".join(map(token_text, tokens.symbols[1:]))})) if tokens else ""
    if tokens:
        marks = {c for c in letters if not c.isalnum() or c in "ßʼ"}
        has_upper, has_lower = (any(map(test, letters.replace("ß", ""))) for test in (str.isupper, str.islower))
        if has_upper and has_lower:
            case = ""
        elif not given and (pretrained or not _is_clean(first)):
            case = "upper" if has_upper else "lower"
        speller = Speller.for_tokens(tokens)
        split &= not (speller.start or speller.end) or bool(given)  # Such a model would have to mark every cut.
    dotless = base_language(language) in ("tr", "az") if language else any(map(has_dotless_i, sources))
    marks -= {"ß"} if case != "upper" else set()
    return Rules(language, case, dotless, "".join(sorted(marks)), split, letters if pretrained else "")


def _without_tags(counts: Mapping[str, int]) -> dict[str, int]:
    return {word: n for word, n in counts.items() if word.isalpha() or (is_ordinary(word) and not TAG.fullmatch(word))}


def _cases(counts: Mapping[str, int]) -> Counter[str]:
    found: Counter[str] = Counter()
    for word, count in counts.items():
        word = word.replace("ß", "")
        found["upper" if word.isupper() else "lower" if word == word.lower() and word != word.upper() else ""] += count
        found["mixed"] += count * (word != word.lower() and not word.isupper())
    return found


def _case(counts: Mapping[str, int]) -> str:
    cases = _cases(counts)
    return "upper" if cases["upper"] > cases["lower"] + cases["mixed"] else "lower"


def _is_clean(counts: Mapping[str, int]) -> bool:
    cases = _cases(counts)
    punctuated = sum(n for word, n in counts.items() if not word.isalpha() and _PUNCTUATION.search(word))
    return punctuated + cases["mixed"] + min(cases["upper"], cases["lower"]) <= _SLIPS * sum(counts.values())


def _has_unspaced(counts: Mapping[str, int]) -> bool:
    return bool(UNSPACED.search("".join(counts)))


def _is_segmented(counts: Mapping[str, int]) -> bool:
    """Whether someone has put spaces between the words of a script that has none."""
    fields = [
        ("".join(runs), n) for word, n in counts.items() if not word.isascii() and (runs := UNSPACED.findall(word))
    ]
    length = sum(n * len(text) * (1 if text[0] >= "\u2e80" else 0.5) for text, n in fields)  # Thai writes sounds.
    return length <= _SEGMENTED * sum(n for _, n in fields)
