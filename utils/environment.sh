# shellcheck shell=bash disable=SC2154
# Finds the Python to run with. `root` is the folder of run.sh.

is_checkout() {
  [ -f "$root/pyproject.toml" ]
}

# Brings the checkout's .venv up to date with the package's requirements and the extras $1.
update_venv() {
  local venv=$root/.venv wanted
  wanted="$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum) $root $1"
  grep -qsxF "$wanted" "$venv/installed.txt" && return
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "Error: asr-fst needs Python 3.10 or later as python3" >&2
    return 1
  fi
  echo "Setting up $venv; this happens once." >&2
  { [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"; } &&
    (cd "$root" && .venv/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt -e ".[$1]") >&2 &&
    echo "$wanted" >>"$venv/installed.txt"
}

# Whether the asr-fst on the PATH is one that the user installed.
has_own_environment() {
  local found
  found=$(command -v asr-fst) && ! { [ "$found" -ef "$root/.venv/bin/asr-fst" ] && [ -f "$root/.venv/installed.txt" ]; }
}

# use_python EXTRAS: sets ASR_FST_PYTHON, unless it is set, to the Python of the `asr-fst` on the PATH. A checkout
# without one uses its own .venv. A checkout always runs its own code.
use_python() {
  if [ -z "$ASR_FST_PYTHON" ]; then
    if is_checkout && ! has_own_environment; then
      update_venv "$1" || exit 1
      ASR_FST_PYTHON=$root/.venv/bin/python keeps_venv=true
    else
      ASR_FST_PYTHON=$(asr-fst root --python) || exit 1
    fi
  fi
  export ASR_FST_PYTHON
  if is_checkout; then export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}; fi
}

# add_extras EXTRAS: installs more into the checkout's .venv, if that is what use_python chose.
add_extras() {
  [ -z "$keeps_venv" ] || update_venv "$1"
}
