"""What a model dir says about its model. Reading it needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_fst.features.frozen import Frontend, read_frontend
from asr_fst.hmm.units import HMMS_FILE, MODEL_FILE, MODEL_VERSION, TREE_FILE, Units, model_json
from asr_fst.jobs.atomic import atomic_file
from asr_fst.nn.settings import LACKED_AT_FIRST, NetworkSettings

WEIGHTS_FILE = "weights.pt"


@dataclass(frozen=True)
class ModelInfo(Units):
    """All of a model but its weights."""

    frontend: Frontend
    network: NetworkSettings
    normalise: str
    mmi: bool | None = None  # whether it was trained with MMI, if that is known

    @property
    def frame_shift(self) -> float:
        """Seconds from one frame of emissions to the next."""
        return round(self.frontend.frame_shift * self.network.subsampling / self.network.upsampling, 6)

    def save(self, folder: Path) -> None:
        """Writes model.json last, since it marks a finished model."""
        self.hmms.save(folder / HMMS_FILE)
        (folder / TREE_FILE).unlink(missing_ok=True)
        if self.tree:
            self.tree.save(folder / TREE_FILE)
        values = {
            "version": MODEL_VERSION,
            "tokens": self.tokens.symbols,
            "topology": self.hmms.topology.name,
            "columns": self.hmms.num_columns,
            "context": self.tree is not None,
            "frame_shift": self.frame_shift,
            "features": asdict(self.frontend),
            "normalise": self.normalise,
            "mmi": self.mmi,
            "network": asdict(self.network),
        }
        with atomic_file(folder / MODEL_FILE) as partial:
            partial.write_text(json.dumps(values, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> "ModelInfo":
        units = Units.load(folder)
        with model_json(folder) as values:
            network = NetworkSettings(**LACKED_AT_FIRST | values["network"])
            settings = read_frontend(values["features"]), network, values["normalise"], values.get("mmi")
        return cls(units.tokens, units.hmms, units.tree, *settings)
