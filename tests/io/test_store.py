import os

import numpy as np

from asr_fst.io.store import load_arrays, save_arrays


def test_mapped_arrays_hold_no_file_open(tmp_path):
    save_arrays(tmp_path / "part", "test", 1, {}, {"values": np.arange(5)})
    before = len(os.listdir("/dev/fd"))
    held = [load_arrays(tmp_path / "part", "test", 1)[1]["values"] for _ in range(2000)]
    assert len(os.listdir("/dev/fd")) <= before and held[-1].tolist() == [0, 1, 2, 3, 4]
