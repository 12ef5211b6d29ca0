"""The C runtime on real speech. $ASR_FST_STREAMING names a work dir in which an4 has finished with --streaming true."""

import os
from pathlib import Path

import pytest

from asr_fst import Recognizer
from asr_fst.scoring.errors import count_errors

RATE = 16000


@pytest.mark.parametrize("target", ["sanitized", "cortex-m4"])
def test_word_errors_on_an4_are_pythons(emulate, need, target, tmp_path):
    need(os.environ.get("ASR_FST_STREAMING") and not emulate.TARGETS[target].missing(), "a streaming an4, and qemu")
    work = Path(os.environ["ASR_FST_STREAMING"])
    sets = ["test"] if target == "cortex-m4" else ["dev", "test"]  # Emulation is slow.
    clips = [clip for name in sets for clip in emulate.read_utterances(work / "data" / name, None)]
    recognizer, audio = Recognizer(work / "exp/export"), [emulate.to_mono(x, rate, RATE) for _, x, rate in clips]
    lines, instructions = emulate.recognize(target, work / "exp/export", audio, tmp_path)
    said = {segment.id: segment.text.split() for segment, _, _ in clips}
    rates = [
        count_errors(said, {name: " ".join(own).split() for name, own in zip(said, side, strict=True)}).rate
        for side in (lines, [emulate.python_lines(recognizer, samples) for samples in audio])
    ]
    assert rates[0] < 25 and rates[0] - rates[1] <= 0.3
    assert instructions * RATE / sum(map(len, audio)) <= 150e6
