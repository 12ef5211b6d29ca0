"""The tokens of a Hugging Face CTC model, and how it spells words."""

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hub.source import Source
from asr_fst.lang.reserved import BLANK
from asr_fst.lang.spelling import WORD_END


class CtcVocabulary:
    """`tokens` have the blank first, and `columns` are the model's output for each. `tokenizer` is for a `Speller`."""

    def __init__(self, source: Source) -> None:
        config = source.load("AutoConfig")
        if not any(kind.endswith("ForCTC") for kind in config.architectures or ()):
            kinds = ", ".join(config.architectures or ["unnamed"])
            raise InputError(f"this is not a CTC model, but {kinds}; --encoder can train one on it", source.name)
        tokenizer = source.load("AutoTokenizer")
        if source.language:
            if not isinstance(getattr(tokenizer, "vocab", {}).get(source.language), dict):
                cause = f"it has no language {source.language}; only MMS has several, with names such as eng and deu"
                raise InputError(cause, source.name)
            tokenizer.set_target_lang(source.language)
        vocabulary = getattr(tokenizer, "encoder", {}) if source.language else tokenizer.get_vocab()
        names = {index: token for token, index in vocabulary.items()}
        blank = vocabulary.get(tokenizer.pad_token, config.pad_token_id)
        size = len(vocabulary) if source.language else config.vocab_size
        self.columns = [blank, *(index for index in range(size) if index != blank)]
        symbols = {BLANK: None}
        for index in self.columns[1:]:
            token = names.get(index, "")
            token = WORD_END if token in (" ", str(getattr(tokenizer, "word_delimiter_token", " "))) else token
            symbols[token if token.split() == [token] and token not in symbols else f"<unused{index}>"] = None
        self.tokens = SymbolTable(symbols)
        self.tokenizer = (
            tokenizer.backend_tokenizer.to_str().encode() if hasattr(tokenizer, "backend_tokenizer") else b""
        )
