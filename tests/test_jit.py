"""Where kernels are cached."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba

from asr_fst import jit
from asr_fst.fst import distance, order
from asr_fst.search import frames


def test_threads_that_make_kernels_at_once_keep_each_in_its_own_folder():
    """A kernel in another's folder would outlive an edit of its callees. Users' own kernels must not move either."""
    functions = [frames.advance, distance._sweep.py_func, order._select.py_func]
    alone = [jit.hot_kernel(function).stats.cache_path for function in functions]
    assert len({Path(path).parent for path in alone}) == 3
    assert all(Path(path).is_relative_to(jit.cache_dir()) for path in alone)

    def make(function):
        return jit.hot_kernel(function).stats.cache_path, numba.config.CACHE_DIR

    setting, interval = numba.config.CACHE_DIR, sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(make, 100 * functions))
    finally:
        sys.setswitchinterval(interval)
    assert together == [(path, setting) for path in 100 * alone]


def test_a_second_process_loads_what_the_first_compiled(tmp_path):
    program = (
        "from asr_fst.fst import core, order; order._is_top_sorted(core.EMPTY.offsets, core.EMPTY.arcs);"
        "print(len(order._is_top_sorted.stats.cache_hits))"
    )
    environment = os.environ | {"ASR_FST_CACHE": str(tmp_path)}
    hits = [subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) for _ in range(2)]
    assert hits == ["0\n", "1\n"] and len(list(tmp_path.glob("kernels/**/*.nbc"))) == 1
