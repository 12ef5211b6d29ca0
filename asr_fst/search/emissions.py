"""Files of emissions: a frames x columns array of log-probabilities for each utterance.

An .npz file of ours states its frame shift as JSON in the zip comment, so `np.load` sees only utterances.
"""

import json
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from asr_fst.errors import InputError
from asr_fst.io.npz import Npz
from asr_fst.io.store import ZIP_FAULTS, check_version
from asr_fst.jobs.outputs import Kind, whole_file
from asr_fst.textio import split_fields

VERSION = 1
EMISSIONS = Kind("a file of emissions", rb"PK\x03\x04.{26}[^\0]*?\.npy")


def write_emissions(path: str | Path, utterances: Iterable[tuple[str, np.ndarray]], frame_shift: float) -> None:
    """Writes an .npz file, holding one utterance in memory."""
    with whole_file(path, EMISSIONS) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.comment = json.dumps({"version": VERSION, "frame_shift": frame_shift}).encode()
        for name, log_probs in utterances:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, log_probs)


class Emissions(Mapping[str, np.ndarray]):
    """An .npz file, a folder of them, or Kaldi matrices. An utterance is read when it is asked for.

    `frame_shift` is the seconds from one frame to the next, or None if the files do not say.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.frame_shift: float | None = None
        self._homes: dict[str, Mapping[str, np.ndarray]] = {}
        for file in _archives(self.path) if self.path.is_dir() else [self.path]:
            home = _open(file)
            shift = _frame_shift(home, file) or self.frame_shift
            if self.frame_shift not in (None, shift):
                raise InputError(f"its frames are {shift} s apart, and those of another file {self.frame_shift}", file)
            self.frame_shift = shift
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
    if array.ndim != 2 or not array.size or array.dtype.kind != "f" or array.item(0) < 0 or array[0].min() < 0:
        return array
    values = array.astype(np.float32)
    if values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.02):
        with np.errstate(divide="ignore"):
            return np.log(values)
    return array


def _archives(folder: Path) -> list[Path]:
    """The .npz files below a folder. Hidden files and folders, such as receipts and backups, do not count."""
    found = (path.relative_to(folder) for path in folder.rglob("*.npz"))
    return sorted(folder / path for path in found if not any(part.startswith(".") for part in path.parts))


def _frame_shift(home: Mapping[str, np.ndarray], path: Path) -> float | None:
    comment = home.zip.comment if isinstance(home, Npz) else b""
    if b'"frame_shift"' not in comment:
        return None
    try:
        values = json.loads(comment)
        version, shift = values["version"], float(values["frame_shift"])
    except (ValueError, KeyError, TypeError):
        version, shift = VERSION, 0.0
    check_version(version, "emissions", VERSION, path)
    if not 1e-6 <= shift <= 1e6:
        raise InputError("the frame shift in its zip comment is damaged; run compute-emissions again", path)
    return shift


def _open(path: Path) -> Mapping[str, np.ndarray]:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic[:2] != b"PK" and magic != b"\x93NUMPY" and path.suffix != ".npz":
        from asr_fst.search.kaldi_io import read_kaldi_matrices

        return read_kaldi_matrices(path)
    try:
        return Npz(path) if magic[:2] == b"PK" else {path.stem: np.load(path, mmap_mode="r", allow_pickle=False)}
    except (*ZIP_FAULTS, SyntaxError, tokenize.TokenError):
        raise InputError("this is not a NumPy .npz file of arrays, or it is cut short", path) from None
