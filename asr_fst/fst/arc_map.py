"""Arc maps: which weights of an operation's input made each weight of its output.

Attributes and gradients both travel by them, so an operation only has to give its map.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from asr_fst.errors import InputError
from asr_fst.fst.core import Fst, pick
from asr_fst.fst.symbols import SymbolTable

Operation = TypeVar("Operation", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class ArcMap:
    """Output weight `i` is the sum of the input weights `arc_map[i]`, over the maps of all inputs.

    Weights are numbered as in `Fst.weights`: arcs, then the final cost of each state. `arcs[i]` is the input
    arc that gave output arc `i` its label, or -1. Input weight `inputs[k]` is part of output weight
    `outputs[k]`; without `outputs`, of output weight `k`, and -1 is no weight. Where a weight is a
    log-sum of others, `shares[k]` is the derivative of link `k`.
    """

    arcs: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray | None = None
    shares: np.ndarray | None = None

    @classmethod
    def one_to_one(cls, source: Fst, arcs: np.ndarray, states: np.ndarray) -> "ArcMap":
        """Each output arc is one of `arcs`, and each final cost that of one of `states`; -1 is none."""
        finals = np.where(states < 0, -1, states.astype(np.int64) + source.num_arcs)
        return cls(arcs, np.concatenate([arcs, finals]))

    @classmethod
    def from_parts(
        cls, arcs: np.ndarray, inputs: np.ndarray, owners: np.ndarray, shares: np.ndarray | None = None
    ) -> "ArcMap":
        """`owners` are output arcs, or `~state` for a final cost."""
        return cls(arcs, inputs, np.where(owners < 0, len(arcs) + ~owners.astype(np.int64), owners), shares)

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The output and the input weight of each link."""
        if self.outputs is not None:
            return self.outputs, self.inputs
        linked = np.flatnonzero(self.inputs >= 0)
        return linked, self.inputs[linked]

    def __getitem__(self, weight: int) -> list[int]:
        outputs, inputs = self.pairs()
        return inputs[outputs == weight].tolist()

    def _shared(self, values: np.ndarray) -> np.ndarray:
        return values if self.shares is None else values * self.shares

    def forward(self, values: np.ndarray, size: int) -> np.ndarray:
        """Sums a value for each input weight into one for each of the `size` output weights."""
        if self.outputs is None:
            return pick(values, self.inputs)
        return np.bincount(self.outputs, self._shared(values[self.inputs]), size).astype(values.dtype)

    def backward(self, gradient: np.ndarray, size: int) -> np.ndarray:
        """The transpose of `forward`, for an input with `size` weights."""
        outputs, inputs = self.pairs()
        return np.bincount(inputs, self._shared(gradient[outputs]), size).astype(gradient.dtype)

    def followed_by(self, later: "ArcMap", size: int) -> "ArcMap":
        """This map, to a graph with `size` weights, and then a map that only drops and renumbers them."""
        (outputs, inputs), (new, old) = self.pairs(), later.pairs()
        renamed = np.full(size, -1)
        renamed[old] = new
        kept = renamed[outputs] >= 0
        shares = None if self.shares is None else self.shares[kept]
        return ArcMap(self.arcs[later.arcs], inputs[kept], renamed[outputs[kept]], shares)


def needs_map(sources: Sequence[Fst], return_map: bool) -> bool:
    return return_map or any(source.attrs or source.tracked is not None for source in sources)


def _carried(result: Fst, sources: Sequence[Fst], maps: Sequence[ArcMap]) -> tuple[dict, dict]:
    """Float attributes are summed. Any other comes from the labelled arc, of the first input that has one."""
    attrs: dict[str, np.ndarray] = {}
    finals: dict[str, np.ndarray] = {}
    for source, arc_map in zip(sources[::-1], maps[::-1], strict=True):
        for name, values in source.attrs.items():
            if values.dtype.kind == "f":
                total = arc_map.forward(source.attr_weights(name), result.num_arcs + result.num_states)
                attrs[name] = total[: result.num_arcs] + attrs.get(name, 0)
                finals[name] = total[result.num_arcs :] + finals.get(name, 0)
            else:
                own = pick(values, arc_map.arcs)
                attrs[name] = np.where(arc_map.arcs < 0, attrs[name], own) if name in attrs else own
    return attrs, finals


def derive(
    result: Fst,
    sources: Sequence[Fst],
    make_maps: Callable[[], Sequence[ArcMap]],
    return_map: bool,
    symbols: tuple[SymbolTable | None, SymbolTable | None] | None = None,
) -> Any:
    """Gives `result` the symbols, attributes and gradients of its sources; with `return_map`, the maps follow it."""
    isymbols, osymbols = symbols or (sources[0].isymbols, sources[-1].osymbols)
    if not needs_map(sources, return_map):
        return Fst(result.offsets, result.arcs, result.final, {}, isymbols, osymbols)
    maps, tracked = make_maps(), None
    attrs, final_attrs = _carried(result, sources, maps)
    if any(source.tracked is not None for source in sources):
        from asr_fst.fst.autograd import Tracked

        sizes = [None if source.tracked is None else len(source.tracked) for source in sources]

        def backward(gradient: np.ndarray) -> list[np.ndarray | None]:
            return [None if n is None else own.backward(gradient, n) for own, n in zip(maps, sizes, strict=True)]

        tracked = Tracked.apply(result.weights, backward, *(source.tracked for source in sources))
    result = Fst(result.offsets, result.arcs, result.final, attrs, isymbols, osymbols, final_attrs, tracked)
    return (result, *maps) if return_map else result


def _is_batch(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, Fst) for item in value)


def batched(operation: Operation) -> Operation:
    """Lets any graph argument be a list of graphs. The result is then a list; single graphs go with each member."""

    @functools.wraps(operation)
    def run(*args: Any, **options: Any) -> Any:
        batches = {place: arg for place, arg in enumerate(args) if _is_batch(arg)}
        if not batches:
            return operation(*args, **options)
        if len(sizes := {len(batch) for batch in batches.values()}) > 1:
            raise InputError(f"{operation.__name__} got batches of {min(sizes)} and {max(sizes)} graphs")
        return [
            operation(
                *(batches[place][member] if place in batches else arg for place, arg in enumerate(args)), **options
            )
            for member in range(sizes.pop())
        ]

    return cast(Operation, run)
