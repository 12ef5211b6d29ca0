#!/usr/bin/env bash
# Runs the Python that run.sh uses. The scripts in local/, steps/ and utils/ start through this.
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
# shellcheck source=utils/environment.sh
. "$root/utils/environment.sh"
use_python recipes
exec "$ASR_FST_PYTHON" "$@"
