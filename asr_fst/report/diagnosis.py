"""What the report says beside the error rates: the causes, a warning if the result is poor, and the next steps."""

import re
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from asr_fst.report.advice import Step, next_steps, warning
from asr_fst.report.cause_rows import cause_rows
from asr_fst.report.causes import Causes, find_causes
from asr_fst.report.results import Results
from asr_fst.scoring.score import format_table

_LISTED_WORDS = 100


@dataclass(frozen=True)
class Diagnosis:
    causes: Causes | None
    rows: list[tuple[str, str]]
    warning: str
    steps: list[Step]

    @classmethod
    def of(cls, results: Results) -> "Diagnosis":
        if not (causes := find_causes(results)):
            return cls(None, [], warning(results), [])
        return cls(causes, list(cause_rows(causes, results.unit)), warning(results), next_steps(causes))

    def values(self) -> dict[str, Any]:
        """Its part of results.json."""
        causes = asdict(self.causes) if self.causes else None
        if causes and causes["missing"]:
            del causes["missing"]["words"][_LISTED_WORDS:]
        steps = [{"cause": step.cause, "text": step.text} for step in self.steps]
        return {"causes": causes, "warning": self.warning, "next_steps": steps}

    def text(self) -> str:
        """What follows the table of error rates."""

        def wrapped(text: str, mark: str) -> str:
            """No line ends between an option and its value."""
            glued = re.sub(r"(--[\w-]+) ", "\\1\0", text)
            indents: dict[str, Any] = {"initial_indent": mark, "subsequent_indent": " " * len(mark)}
            return textwrap.fill(glued, 110, break_on_hyphens=False, break_long_words=False, **indents).replace(
                "\0", " "
            )

        parts = (
            [f"Causes of errors\n{format_table([('  ' + name, value) for name, value in self.rows], 2)}"]
            if self.rows
            else []
        )
        if self.warning:
            parts.append(wrapped(self.warning, "Warning: "))
        if self.steps:
            numbered = (wrapped(step.text, f"  {number}. ") for number, step in enumerate(self.steps, 1))
            parts.append("\n".join(["Most likely to help", *numbered]))
        return "".join(f"\n{part}\n" for part in parts)
