"""The part of a model dir that graphs depend on: its tokens, its HMMs and its context tree."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.hmm.context_tree import ContextTree
from asr_fst.hmm.hmms import Hmms
from asr_fst.io.store import stored_json
from asr_fst.lang.reserved import DISAMBIGUATION

MODEL_VERSION = 4
MODEL_FILE, HMMS_FILE, TREE_FILE = "model.json", "hmms.bin", "tree.bin"


def is_model_dir(name: str | Path) -> bool:
    """Whether a model is ours, and not another tool's."""
    return bool(name) and (Path(name) / MODEL_FILE).exists()


def model_json(folder: str | Path) -> AbstractContextManager[dict[str, Any]]:
    """The values of a model dir's model.json."""
    path = Path(folder) / MODEL_FILE
    if not path.is_file():
        raise InputError(f"this is not a finished model (it has no {MODEL_FILE}); train, stage 5, makes one", folder)
    return stored_json(path, "model", MODEL_VERSION, "train")


def read_model_json(folder: str | Path) -> dict[str, Any]:
    """The same, with `tokens` and `frame_shift` checked."""
    with model_json(folder) as values:
        return values | {"tokens": list(map(str, values["tokens"])), "frame_shift": float(values["frame_shift"])}


def is_on_encoder(name: str | Path) -> bool:
    """Whether this is a model of ours that was trained on a pretrained encoder."""
    return is_model_dir(name) and "encoder" in read_model_json(name).get("features", ())


@dataclass(frozen=True)
class Units:
    """`tokens` are the lang dir's, without disambiguation symbols. With no tree, each token is a unit."""

    tokens: SymbolTable
    hmms: Hmms
    tree: ContextTree | None

    @classmethod
    def load(cls, folder: str | Path) -> "Units":
        values = read_model_json(folder)
        tokens, hmms = SymbolTable(values["tokens"]), Hmms.load(Path(folder) / HMMS_FILE)
        tree = ContextTree.load(Path(folder) / TREE_FILE) if values.get("context") else None
        if hmms.num_units != (tree.num_units if tree else len(tokens)) or (tree and len(tree.units) != len(tokens)):
            raise InputError(f"{MODEL_FILE}, {HMMS_FILE} and any {TREE_FILE} are not of one model", folder)
        return Units(tokens, hmms, tree)

    @cached_property
    def unit_names(self) -> list[str]:
        """The token of each unit."""
        return [self.tokens[token] for token in self.tree.tokens] if self.tree else list(self.tokens)

    def check_tokens(self, tokens: SymbolTable, path: str | Path) -> None:
        """Refuses the token table of a lang dir or graph that the model was not trained with."""
        theirs = [token for token in tokens if not DISAMBIGUATION.fullmatch(token)]
        for index, (own, other) in enumerate(zip_longest(self.tokens, theirs, fillvalue="")):
            if index and own != other:
                difference = f"token {index} is {other or 'missing'} here, and {own or 'missing'} in the model"
                raise InputError(f"the model was trained with other tokens: {difference}", path)
