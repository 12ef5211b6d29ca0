"""Runs every timing benchmark on the bench set, and prints its tables."""

import subprocess
import sys

from harness import HERE, options

if __name__ == "__main__":
    options(__doc__).parse_args()
    for name in (
        "graphs",
        "decoding",
        "decoder",
        "accuracy",
        "neural_lm",
        "train_lm",
        "large_lm",
        "library",
        "loss",
        "blob",
    ):
        subprocess.run([sys.executable, HERE / f"{name}.py", *sys.argv[1:]], check=True)
