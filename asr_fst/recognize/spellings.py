"""Spells words as a model would, knowing only its tokens and their order."""

import math
import unicodedata

from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.lexicon import Entry
from asr_fst.lang.reserved import MAX_WORD
from asr_fst.lang.spelling import Speller, token_text

_ZIPF_OFFSET, _PIECE_COST = 5, 2.0  # A piece of rank r has about the probability exp(-2) / (r + 5).


class Spellings:
    """A word has one spelling in letters. Word pieces give many, and the labels do not say which the tokenizer picks.

    So a word gets that of each usual method. BPE lists its pieces in the order of their merges, and a unigram model
    by falling probability; WordPiece takes the longest match.
    """

    def __init__(self, tokens: SymbolTable) -> None:
        self._speller = Speller.for_tokens(tokens)
        self._ranks = {
            token: rank for token, rank in tokens.ids.items() if token_text(token) or token == self._speller.start
        }
        self._letters = set("".join(map(token_text, tokens)))
        self._reach = max(map(len, self._ranks))

    def written(self, word: str) -> str | None:
        """The word in the tokens' letters: in another case, or with its accents composed otherwise, if need be."""
        if self._letters.issuperset(word):
            return word
        forms = (
            unicodedata.normalize(n, cased) for cased in (word, word.upper(), word.lower()) for n in ("NFC", "NFD")
        )
        return next((form for form in forms if self._letters.issuperset(form)), None)

    def entries(self, word: str) -> list[Entry]:
        """The word's lines of a lexicon; none if the tokens cannot write it."""
        if len(word.encode()) >= MAX_WORD or not (letters := self.written(word)):
            return []
        text, end = self._speller.start + letters, [self._speller.end] if self._speller.end else []
        longest = (self._speller.spell(letters) or [""])[: -1 if end else None]
        ways = [longest] if self._reach == 1 else [self._merged(text), self._likeliest(text), longest]
        name = word if word.casefold() == letters.casefold() else letters
        usable = (way for way in ways if way and all(piece in self._ranks for piece in way))
        return [Entry(name, tokens) for tokens in dict.fromkeys((*way, *end) for way in usable)]

    def _merged(self, text: str) -> list[str]:
        pieces = list(text)
        while ranks := [
            self._ranks.get(left + right, math.inf) for left, right in zip(pieces, pieces[1:], strict=False)
        ]:
            if ranks[at := ranks.index(min(ranks))] == math.inf:
                break
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return pieces

    def _likeliest(self, text: str) -> list[str]:
        best: list[tuple[float, list[str]]] = [(0.0, [])]  # for each start of the text, its cost and its pieces
        for end in range(1, len(text) + 1):
            ways = [
                (best[start][0] + _PIECE_COST + math.log(rank + _ZIPF_OFFSET), [*best[start][1], text[start:end]])
                for start in range(max(0, end - self._reach), end)
                if (rank := self._ranks.get(text[start:end]))
            ]
            best.append(min(ways, default=(math.inf, [""])))
        return best[-1][1]
