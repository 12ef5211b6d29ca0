# shellcheck shell=bash disable=SC2154
# Finds the Python to run with. `root` is the folder of run.sh.

is_checkout() {
  [ -f "$root/pyproject.toml" ]
}

# Brings the checkout's .venv up to date with the package's requirements and the extras $1.
update_venv() {
  local venv=$root/.venv wanted version python
  version=$(<"$root/.python-version")
  wanted="$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum) $version $root $1"
  grep -qsxF "$wanted" "$venv/installed.txt" && return
  if [ ! -x "$venv/bin/pip$version" ]; then
    if [ -x "$venv/bin/pip" ]; then
      echo "Error: asr-fst needs Python $version, and $venv has another; remove that folder" >&2
      return 1
    fi
    # In the checkout, so that pyenv and its like read .python-version.
    if ! python=$(cd "$root" && "python$version" -c 'import sys; print(sys.executable)' 2>/dev/null); then
      echo "Error: asr-fst needs Python $version, as python$version on the PATH" >&2
      return 1
    fi
  fi
  echo "Setting up $venv; this happens once." >&2
  { [ -z "$python" ] || "$python" -m venv "$venv"; } &&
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
