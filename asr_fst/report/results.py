"""Gathers the results of a work dir."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.graph.graph import GRAPH_FILE
from asr_fst.hmm.units import TREE_FILE, is_model_dir, read_model_json
from asr_fst.lang.normalize import ALPHABET_FILE, read_references
from asr_fst.lattice.decode_dir import INFO, read_info
from asr_fst.recipe.layout import Place
from asr_fst.scoring.errors import Alignment, align
from asr_fst.scoring.score import RATE_NAMES, Score, format_interval, format_table
from asr_fst.textio import read_transcripts
from asr_fst.train.fit_dir import MARKER, Fit

SYSTEMS = {"decode": "first pass", "rescore": "rescored", "blob": "blob"}
_PLACES = {"decode": Place.DECODED, "rescore": Place.RESCORED, "blob": Place.BLOB_DECODED}


@dataclass(frozen=True)
class Results:
    """`scores[set][system]`, with dev first."""

    work: Path
    unit: str
    scores: dict[str, dict[str, Score]]

    @classmethod
    def gather(cls, work: Path, unit: str) -> "Results":
        scores: dict[str, dict[str, Score]] = {}
        for reference in (data / "text" for data in Place.DATA.found(work) if (data / "text").exists()):
            name = reference.parent.name
            for system in SYSTEMS:
                if (folder := _PLACES[system].at(work, name)).joinpath(INFO).exists():
                    scores.setdefault(name, {})[system] = Score.read(reference, folder, unit, lang=Place.LANG.at(work))
        if not scores:
            raise InputError("nothing has been decoded here; stage 6 (decode) of run.sh does that", work)
        return cls(work, unit, scores)

    def folder(self, name: str, system: str) -> Path:
        return _PLACES[system].at(self.work, name)

    @property
    def pretrained(self) -> bool:
        """Whether the model is another's, even if one was once trained in this work dir."""
        model, alphabet = Place.MODEL.at(self.work), Place.LANG.at(self.work) / ALPHABET_FILE
        if not is_model_dir(model):
            return True
        return alphabet.exists() and read_model_json(model)["tokens"] != list(SymbolTable.read(alphabet))

    @cached_property
    def fit(self) -> Fit | None:
        folder = Place.FIT.at(self.work)
        return Fit.load(folder) if (folder / MARKER).exists() and not self.pretrained else None

    @cached_property
    def training_references(self) -> dict[str, list[str]]:
        text = Place.DATA.at(self.work, "train") / "text"
        return read_references(text, Place.LANG.at(self.work)) if text.exists() else {}

    @cached_property
    def fit_alignments(self) -> dict[str, Alignment]:
        """Of the training utterances that were decoded: a sample, and those that fit worst."""
        text, said = Place.FIT_DECODED.at(self.work) / "text", self.training_references
        heard = read_transcripts(text) if text.exists() else {}
        return {name: align(said[name], words, self.unit) for name, words in heard.items() if name in said}

    def sizes(self) -> dict[str, int]:
        """The bytes of the graph, the blob and the exported model."""
        model, export = Place.MODEL.at(self.work), Place.EXPORT.at(self.work)
        graph = (Place.MODEL_GRAPH if (model / TREE_FILE).exists() else Place.GRAPH).at(self.work)
        files = {"graph": graph / GRAPH_FILE, "blob": export / "graph.wfst", "onnx": export / "model.onnx"}
        return {name: path.stat().st_size for name, path in files.items() if path.exists()}

    def _summary(self, name: str, system: str) -> dict[str, Any]:
        info = read_info(self.folder(name, system))
        values = self.scores[name][system].summary() | {key: info[key] for key in ("lm_weight", "word_penalty")}
        if system == "blob" and "decode" in self.scores[name]:
            blob, graph = (read_transcripts(self.folder(name, each) / "text") for each in ("blob", "decode"))
            values["utterances_unlike_graph"] = sum(graph.get(key) != words for key, words in blob.items())
        return values

    def values(self, title: str, note: str) -> dict[str, Any]:
        """The content of results.json."""
        sets = {name: {system: self._summary(name, system) for system in found} for name, found in self.scores.items()}
        return {"version": 1, "title": title, "note": note, "unit": self.unit, "sets": sets, "bytes": self.sizes()}


def result_rows(values: dict[str, Any]) -> list[list[str]]:
    unit = values["unit"]
    head = [
        f"%{RATE_NAMES[unit]}",
        "95% interval",
        f"errors / {unit}s",
        "sub",
        "del",
        "ins",
        "%SER",
        "LM weight",
        "penalty",
    ]
    rows = [["set", "system", *head]]
    cells = "{rate:.2f}|{ends}|{errors} / {words}|{substitutions}|{deletions}|{insertions}"
    cells += "|{sentence_rate:.1f}|{lm_weight:g}|{word_penalty:g}"
    for name, systems in values["sets"].items():
        rows += [
            [name, SYSTEMS[system], *cells.format(**row, ends=format_interval(row["interval"], ".1f")).split("|")]
            for system, row in systems.items()
        ]
    return rows


def remarks(values: dict[str, Any]) -> list[str]:
    lines = [values["note"]] if values["note"] else []
    if any("blob" in systems for systems in values["sets"].values()):
        lines.append("The blob rows are exp/export as it is shipped, with the first pass's LM and weights of its own.")
    return lines


def format_results(values: dict[str, Any]) -> str:
    return "\n".join([format_table(result_rows(values), 2), *remarks(values), ""])


def format_json(values: dict[str, Any]) -> str:
    return json.dumps(values, indent=1, ensure_ascii=False) + "\n"
