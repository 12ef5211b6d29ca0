"""Reads emissions: a frames x columns array of log-probabilities for each utterance."""

import tokenize
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.io.store import ZIP_FAULTS
from asr_fst.jobs.outputs import Kind
from asr_fst.textio import split_fields

EMISSIONS = Kind("a file of emissions", rb"PK\x03\x04.{26}[^\0]*?\.npy")


class Emissions(Mapping[str, np.ndarray]):
    """An .npz file, a folder of them, or Kaldi matrices. An utterance is read when it is asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._homes: dict[str, Mapping[str, np.ndarray]] = {}
        for file in sorted(self.path.rglob("[!.]*.npz")) if self.path.is_dir() else [self.path]:
            home = _open(file)
            for name in home:
                if split_fields(name) != [name] or len(name.splitlines()) > 1:
                    raise InputError(f"the utterance id {name!r} is empty or has a space in it", file)
                if name in self._homes:
                    raise InputError(f"the utterance {name} appears twice", file)
                self._homes[name] = home
        if not self._homes:
            raise InputError("there are no utterances in it", path)

    def __getitem__(self, name: str) -> np.ndarray:
        home = self._homes[name]
        try:
            array = np.asarray(home[name])
        except InputError:
            raise
        except (*ZIP_FAULTS, MemoryError, SyntaxError, tokenize.TokenError) as error:
            raise InputError(f"utterance {name} cannot be read as an array of numbers ({error})", self.path) from None
        return as_log_probs(array)

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


def as_log_probs(array: np.ndarray) -> np.ndarray:
    """Drops a batch axis of one, and takes the logarithm of what are plainly probabilities."""
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim == 2 and array.size and array.dtype.kind == "f" and array[0].min() >= 0:
        values = array.astype(np.float32)
        if values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.02):
            with np.errstate(divide="ignore"):
                return np.log(values)
    return array


def _open(path: Path) -> Mapping[str, np.ndarray]:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic[:2] != b"PK" and magic != b"\x93NUMPY" and path.suffix != ".npz":
        from asr_fst.search.kaldi_io import read_kaldi_matrices

        return read_kaldi_matrices(path)
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    except (*ZIP_FAULTS, SyntaxError, tokenize.TokenError):
        raise InputError("this is not a NumPy .npz file of arrays, or it is cut short", path) from None
    return {path.stem: loaded} if isinstance(loaded, np.ndarray) else loaded
