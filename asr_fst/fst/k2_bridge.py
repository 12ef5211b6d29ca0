"""Graphs to and from k2's own objects, gradients included. k2 is imported only when one of these is called."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst
from asr_fst.fst.k2_files import from_k2_arrays, to_k2_arrays
from asr_fst.fst.symbols import SymbolTable
from asr_fst.fst.torch_files import Ragged


def import_k2() -> Any:
    try:
        import k2.fsa  # any folder named k2 would pass for the package alone
    except ImportError as error:
        raise InputError(
            f"k2 cannot be imported ({error}). Install the k2 wheel that was built for your exact version of torch: "
            "see https://k2-fsa.github.io/k2/installation/. The default engine needs no k2"
        ) from None
    return k2


def k2_device() -> str:
    """A GPU where both k2 and torch can use one."""
    with_cuda = import_k2().with_cuda
    import torch

    return "cuda" if with_cuda and torch.cuda.is_available() else "cpu"


def to_k2(fst: Fst | Sequence[Fst], label_offset: int = 0, acceptor: bool | None = None) -> Any:
    """A `k2.Fsa`, or a vector of them for a batch. `label_offset` is taken off input labels.

    It has `aux_labels` unless it is an `acceptor`, which by default its labels decide.
    """
    k2 = import_k2()
    import torch

    if acceptor is None:
        acceptor = not label_offset and all(one.is_acceptor for one in ([fst] if isinstance(fst, Fst) else fst))
    if not isinstance(fst, Fst):
        return k2.create_fsa_vec([to_k2(one, label_offset, acceptor) for one in fst])
    entries, origin = to_k2_arrays(fst, label_offset, acceptor)
    fsa = k2.Fsa.from_dict({name: torch.from_numpy(values) for name, values in entries.items()})
    if fst.tracked is not None:
        fsa.scores = -fst.tracked[torch.from_numpy(origin)]
    for name, table, first in (("labels_sym", fst.isymbols, label_offset), ("aux_labels_sym", fst.osymbols, 0)):
        if table and not (acceptor and name == "aux_labels_sym"):
            names = {index: symbol for index, symbol in enumerate(table.symbols[first:]) if symbol}
            ids = {symbol: index for index, symbol in names.items()}
            setattr(fsa, name, k2.SymbolTable(_id2sym=names, _sym2id=ids, eps=names.get(0, "<eps>")))
    return fsa


def _plain(value: Any, k2: Any) -> Any:
    if isinstance(value, k2.RaggedTensor):
        return Ragged(_plain(value.shape.row_splits(1), k2), _plain(value.values, k2))
    if isinstance(value, k2.SymbolTable):
        return SymbolTable.from_ids({value[symbol]: symbol for symbol in value.symbols})
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def from_k2(fsa: Any, label_offset: int = 0) -> Any:
    """The graph of a `k2.Fsa`, or a list for a vector of them. `label_offset` is added to input labels."""
    k2 = import_k2()
    if len(fsa.shape) == 3:
        return [from_k2(fsa[index], label_offset) for index in range(fsa.shape[0])]
    fst, origin = from_k2_arrays({name: _plain(value, k2) for name, value in fsa.as_dict().items()}, label_offset)
    if not fsa.scores.requires_grad:
        return fst
    import torch

    index = torch.from_numpy(origin).long()
    return replace(fst, tracked=torch.where(index < 0, torch.from_numpy(fst.weights), -fsa.scores.cpu()[index]))


def dense_vector(log_probs: Any, lengths: np.ndarray) -> Any:
    """A `k2.DenseFsaVec` of batch x frames x columns. Lengths must not rise."""
    import torch

    segments = np.column_stack([np.arange(len(lengths)), np.zeros(len(lengths)), lengths]).astype(np.int32)
    return import_k2().DenseFsaVec(log_probs, torch.from_numpy(segments))
