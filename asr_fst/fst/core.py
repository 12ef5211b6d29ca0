"""The one graph type."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asr_fst.errors import InputError
from asr_fst.fst.dot import dot_source, render
from asr_fst.fst.symbols import SymbolTable

EPSILON = 0
MAX_SIZE = 2**31 - 2  # of states, and of arcs

# The fields and order of an OpenFst standard arc.
ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("cost", "<f4"), ("dst", "<i4")], align=True)


def frozen(values: ArrayLike, dtype: Any = None) -> np.ndarray:
    """A contiguous read-only view, so that a kernel is compiled for one array type only."""
    view = np.ascontiguousarray(values, dtype).view()
    view.setflags(write=False)
    return view


def offsets_of(counts: ArrayLike) -> np.ndarray:
    """Where each of several runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def group_by(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and an order, such that key `k`, below `count`, is at the indices `order[offsets[k]:offsets[k + 1]]`."""
    return offsets_of(np.bincount(keys, minlength=count)), np.argsort(keys, kind="stable")


def pick(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]`, with 0 where the index is -1."""
    return np.concatenate([values, np.zeros(1, values.dtype)])[index]


class Arrays(NamedTuple):
    """The bare arrays of an `Fst`, as a kernel reads or writes them."""

    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray

    @classmethod
    def empty(cls, states: int, arcs: int) -> "Arrays":
        """Room for a graph. Memory that is never written costs nothing."""
        return cls(np.empty(states + 1, np.int32), np.empty(arcs, ARC), np.empty(states, np.float32))

    def written(self, states: int) -> "Fst":
        """The graph of the first states."""
        return Fst(self.offsets[: states + 1], self.arcs[: self.offsets[states]], self.final[:states])


@dataclass(frozen=True, eq=False, repr=False)
class Fst:
    """An immutable weighted transducer; an acceptor has equal labels on both sides.

    State 0 is the start, and a graph with no states accepts nothing. The arcs of state `s` are
    `arcs[offsets[s]:offsets[s + 1]]`. Weights are costs (minus log-probabilities), and `final[s]` is
    infinite where `s` is not final. Each array of `attrs` has one value for each arc.

    Float attributes add up along a path, as costs do, so they may have a part on final states too:
    `final_attrs` has one value for each state. `tracked` is the torch tensor behind `weights`, where
    gradients are wanted; see `with_weights`.
    """

    offsets: np.ndarray
    arcs: np.ndarray
    final: np.ndarray
    attrs: Mapping[str, np.ndarray] = field(default_factory=dict)
    isymbols: SymbolTable | None = None
    osymbols: SymbolTable | None = None
    final_attrs: Mapping[str, np.ndarray] = field(default_factory=dict)
    tracked: Any = None

    def __post_init__(self) -> None:
        for name, dtype in (("offsets", np.int32), ("arcs", ARC), ("final", np.float32)):
            object.__setattr__(self, name, frozen(getattr(self, name), dtype))

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy for another process goes through the constructor too."""
        return Fst, tuple(getattr(self, item.name) for item in fields(self))

    @classmethod
    def from_arcs(
        cls,
        src: ArrayLike,
        dst: ArrayLike,
        ilabel: ArrayLike,
        olabel: ArrayLike,
        cost: ArrayLike,
        final: ArrayLike,
        attrs: Mapping[str, np.ndarray] | None = None,
        isymbols: SymbolTable | None = None,
        osymbols: SymbolTable | None = None,
    ) -> "Fst":
        """Builds a graph from arcs in any order. Arcs of one state keep their order."""
        sources, finals = np.asarray(src, np.int64), np.asarray(final, np.float32)
        if len(sources) and not 0 <= sources.min() <= sources.max() < len(finals):
            raise InputError(f"an arc leaves a state that is not among the graph's {len(finals)}")
        arcs = np.empty(len(sources), ARC)
        arcs["dst"], arcs["ilabel"], arcs["olabel"], arcs["cost"] = dst, ilabel, olabel, cost
        offsets, order = group_by(sources, len(finals))
        ordered = {name: np.asarray(values)[order] for name, values in (attrs or {}).items()}
        return cls(offsets, arcs[order], finals, ordered, isymbols, osymbols).validated()

    @property
    def arrays(self) -> Arrays:
        return Arrays(self.offsets, self.arcs, self.final)

    @property
    def num_states(self) -> int:
        return len(self.final)

    @property
    def num_arcs(self) -> int:
        return len(self.arcs)

    @property
    def src(self) -> np.ndarray:
        """The state that each arc leaves; computed on each use."""
        return np.repeat(np.arange(self.num_states, dtype=np.int32), np.diff(self.offsets))

    @property
    def dst(self) -> np.ndarray:
        return self.arcs["dst"]

    @property
    def ilabel(self) -> np.ndarray:
        return self.arcs["ilabel"]

    @property
    def olabel(self) -> np.ndarray:
        return self.arcs["olabel"]

    @property
    def cost(self) -> np.ndarray:
        return self.arcs["cost"]

    @property
    def is_acceptor(self) -> bool:
        return bool((self.ilabel == self.olabel).all())

    @property
    def weights(self) -> np.ndarray:
        """The cost of each arc, then the final cost of each state. Arc maps index this array."""
        return np.concatenate([self.cost, self.final])

    def attr_weights(self, name: str) -> np.ndarray:
        """A float attribute laid out as `weights` is; 0 where the graph lacks it."""
        on_arcs = self.attrs.get(name, np.zeros(self.num_arcs, np.float32))
        return np.concatenate([on_arcs, self.final_attrs.get(name, np.zeros(self.num_states, on_arcs.dtype))])

    def validated(self, path: Any = None, ilabels: int = MAX_SIZE, olabels: int = MAX_SIZE) -> "Fst":
        """Returns the graph if kernels can safely read it, with labels below the given counts."""
        offsets = self.offsets
        if offsets.shape != (self.num_states + 1,) or offsets[0] != 0 or offsets[-1] != self.num_arcs:
            raise InputError("the graph's arc offsets do not match its states and arcs", path)
        if (offsets[1:] < offsets[:-1]).any() or any(len(a) != self.num_arcs for a in self.attrs.values()):
            raise InputError("the graph's arc offsets or attributes do not match its arcs", path)
        if any(len(values) != self.num_states for values in self.final_attrs.values()):
            raise InputError("the graph's final attributes do not match its states", path)
        if not (self.final > -np.inf).all():
            raise InputError("a final cost is NaN or minus infinity", path)
        limits = (("ilabel", ilabels), ("olabel", olabels), ("dst", self.num_states))
        for start in range(0, self.num_arcs, 1 << 15):  # a block at a time, to read main memory once
            block = self.arcs[start : start + (1 << 15)]
            for name, limit in limits:
                if (worst := block[name].view(np.uint32).max()) >= limit:
                    raise InputError(f"an arc's {name} is {worst.astype(np.int32)}, outside 0..{limit - 1}", path)
            if not (block["cost"] > -np.inf).all():
                raise InputError("an arc's cost is NaN or minus infinity", path)
        return self

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The graph without its symbols, as entries for `store.save_arrays`."""
        arrays = {"offsets": self.offsets, "arcs": self.arcs, "final": self.final}
        arrays |= {f"attr.{name}": values for name, values in self.attrs.items()}
        arrays |= {f"final_attr.{name}": values for name, values in self.final_attrs.items()}
        return {f"{prefix}.{name}": values for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "Fst":
        """The inverse of `to_arrays`. The caller validates."""
        attrs, final_attrs = (
            {name.removeprefix(mark): values for name, values in arrays.items() if name.startswith(mark)}
            for mark in (f"{prefix}.attr.", f"{prefix}.final_attr.")
        )
        offsets, arcs, final = (arrays[f"{prefix}.{name}"] for name in ("offsets", "arcs", "final"))
        return cls(offsets, arcs, final, attrs, final_attrs=final_attrs)

    def _repr_svg_(self) -> str | None:
        """A notebook shows a small graph as a picture, where Graphviz is installed."""
        if self.num_states + self.num_arcs > 300 or not shutil.which("dot"):
            return None
        return render(dot_source(self.src, self.arcs, self.final, self.isymbols, self.osymbols), "svg").decode()

    def __repr__(self) -> str:
        return f"Fst({self.num_states} states, {self.num_arcs} arcs)"


EMPTY = Fst(np.zeros(1, np.int32), np.empty(0, ARC), np.empty(0, np.float32))
