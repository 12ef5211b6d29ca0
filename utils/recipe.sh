# shellcheck shell=bash disable=SC2154,SC2034
# Sourced by run.sh: turns the recipe's settings into variables, and defines what the stages are written with.

# shellcheck source=utils/environment.sh
. "$root/utils/environment.sh"

if [ "$1" = --test ]; then
  shift
  use_python recipes,dev
  cd "$root" && exec "$ASR_FST_PYTHON" -m pytest "$@"
fi

asr_fst() {
  "$ASR_FST_PYTHON" -m asr_fst "$@"
}

use_python recipes
variables=$(asr_fst recipe-settings -- "$@")
eval "$variables"
! $needs_transformers || add_extras recipes,pretrained

# step NAME SCRIPT ARGUMENT...: runs one of our scripts as a job. --option=VALUE is left out if the value is empty.
step() {
  asr_fst step "$@"
}

# discard NAME: removes what that step made in an earlier run.
discard() {
  asr_fst step "$1"
}

# job NAME --in PATH --out PATH -- COMMAND...: runs any program as a job; see `asr-fst job --help`.
job() {
  asr_fst job --work-dir "$work" "$@"
}

# Besides data/test, any data dir named data/test_* is decoded and scored.
find_sets() {
  local text
  test_sets=(test)
  for text in "$data"/test_*/text; do [ ! -f "$text" ] || test_sets+=("$(basename "$(dirname "$text")")"); done
  sets=(dev "${test_sets[@]}")
}

# A recipe's steps.sh may define stage_N to replace a stage, and after_stage_N to add to one.
run_stages() {
  local stage
  if ! { mkdir -p -- "$work/exp" && exec 9>>"$work/exp/.lock"; } 2>/dev/null; then
    echo "Error: cannot write to $work; name another folder with --work-dir" >&2
    exit 1
  fi
  asr_fst open-work-dir 9
  # shellcheck source=/dev/null
  [ ! -f "$recipe/steps.sh" ] || . <(sed $'1s/^\xef\xbb\xbf//; s/\r$//' "$recipe/steps.sh")
  for stage in "${stages[@]}"; do
    echo "== Stage $stage: ${stage_names[stage]} ($SECONDS s)" >&2
    find_sets
    "stage_$stage"
    if declare -F "after_stage_$stage" >/dev/null; then "after_stage_$stage"; fi
  done
}
