"""Where things are in a work dir, and which stage of run.sh makes each."""

import re
from enum import Enum
from pathlib import Path

STAGES = ("data", "features", "lang", "LM", "graph", "train", "decode", "rescore", "export", "report")


class Place(Enum):
    """A path and its stage. Each is a variable of run.sh, in lower case. In a path, SET stands for a set's name."""

    DOWNLOADS = "download", None
    LOGS = "exp/log", None
    JOBS = "exp/jobs", None
    SEGMENTED = "exp/segmented", 0
    DATA = "data/SET", 0
    CORPUS_FILES = "data/local", 0
    FBANK = "data/fbank/SET", 1
    LANG = "data/lang", 2
    SMALL_ARPA = "data/lm/small.arpa", 3
    LARGE_ARPA = "data/lm/large.arpa", 3
    G_FST = "data/lm/G.fst", 3
    GRAPH = "exp/graph", 4
    MODEL = "exp/model", 5
    MODEL_GRAPH = "exp/model/graph", 5
    ALIGNED = "exp/align_SET", 5
    EMISSIONS = "exp/emissions/SET.npz", 6
    DECODED = "exp/decode_SET", 6
    FIT = "exp/fit", 6
    FIT_DECODED = "exp/fit_decoded", 6
    RESCORED = "exp/rescore_SET", 7
    EXPORT = "exp/export", 8
    EXPORT_EMISSIONS = "exp/export_emissions/SET.npz", 8
    TUNING = "exp/tune_dev", 8
    BLOB_DECODED = "exp/blob_SET", 8
    RESULTS = "exp/results.json", 9
    RESULTS_TABLE = "exp/results.txt", 9
    REPORT = "exp/report.html", 9

    def at(self, work: Path, name: str = "") -> Path:
        """The path in a work dir, for the set `name`."""
        return work / self.value[0].replace("SET", name)

    def found(self, work: Path) -> list[Path]:
        """Those that exist, of all sets."""
        return sorted(work.glob(self.value[0].replace("SET", "*")))


def maker_hint(path: str | Path) -> str:
    """Words to add to a message about a missing path; none if no stage makes it."""
    found = []
    for pattern, stage in (place.value for place in Place if place.value[1] is not None):
        pattern = re.escape(pattern).replace("SET", r"(train|dev|test)\w*")
        found += [(match.end(), stage) for match in re.finditer(rf"(^|/){pattern}(?=/|$)", str(path))]
    return f"; stage {max(found)[1]} ({STAGES[max(found)[1]]}) of run.sh makes it" if found else ""
