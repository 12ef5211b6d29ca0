# shellcheck shell=bash disable=SC2154,SC2034
# Sourced by run.sh: reads the recipe's settings and the command line, locks the work dir, and defines the
# functions that the stages are written with.

die() {
  echo "Error: $*" >&2
  exit 1
}

# shellcheck source=utils/environment.sh
. "$root/utils/environment.sh"

if [ "$1" = --test ]; then
  shift
  use_python recipes,dev
  cd "$root" && exec "$ASR_FST_PYTHON" -m pytest "$@"
  exit 1
fi

defaults=$root/egs/template/config.sh
settings=$(sed -n 's/^\([a-z_]*\)=.*/\1/p' "$defaults" | tr '\n' ' ')
file_settings="corpus lexicon vocabulary lm big_lm lm_text"

find_recipe() {
  recipe=demo
  while [ $# -gt 0 ]; do
    case $1 in
      --recipe) recipe=$2 ;;
      --recipe=*) recipe=${1#*=} ;;
    esac
    shift
  done
  case $recipe in
    */* | . | ..) ;;
    *) [ ! -f "$root/egs/$recipe/config.sh" ] || recipe=$root/egs/$recipe ;;
  esac
  [ -f "$recipe/config.sh" ] ||
    die "there is no recipe $recipe; name a folder with a config.sh, or one of: $(cd "$root/egs" && echo *)"
  recipe=$(CDPATH='' cd -- "$recipe" && pwd)
}

# read_config FILE: sources a config.sh, however an editor saved it. Relative paths in it start from its folder.
read_config() {
  local text line name number=0 LC_ALL=C
  text=$(sed $'1s/^\xef\xbb\xbf//; s/\r$//' "$1" | tr '\r' '\n')
  while IFS= read -r line; do
    number=$((number + 1))
    [[ $line =~ ^[[:space:]]*([a-z][a-z0-9_-]*)([[:space:]]*)=(.*) ]] || continue
    name=${BASH_REMATCH[1]}
    [[ -z ${BASH_REMATCH[2]} && ! ${BASH_REMATCH[3]} =~ ^[^\"\'\$\\\(\;[:space:]]*[[:space:]]+[^#[:space:]] ]] ||
      die "$1, line $number: write name=value with no space around =, and put a value with spaces in quotes"
    [[ " $settings" == *" $name "* || $text == *"\$$name"* || $text == *"\${$name"* ]] ||
      die "$1, line $number: there is no setting $name; --help lists the settings"
  done <<<"$text"
  line=$(bash -n <<<"$text" 2>&1) || die "$1, ${line#*bash: }"
  trap 'die "$recipe/config.sh: this failed: $BASH_COMMAND"' ERR
  eval "$text"
  trap - ERR
  for name in $file_settings; do
    case ${!name} in
      "" | /* | corpus:* | http://* | https://*) ;;
      *) printf -v "$name" %s "$recipe/${!name}" ;;
    esac
  done
}

usage() {
  cat <<EOF
Usage: run.sh [--recipe NAME|DIR] [--stage N] [--stop-stage M] [--work-dir DIR] [--SETTING VALUE]...
       run.sh --test [PYTEST_OPTION]...

Runs a recipe from stage N to stage M, and skips what is up to date.
Stages: 0 data, 1 features, 2 lang, 3 LM, 4 graph, 5 train, 6 decode, 7 rescore, 8 export, 9 report.
Recipes: $(cd "$root/egs" && echo *). The default is demo.
Outputs go to data/ and exp/ in the work dir, which by default is the recipe's folder.

The settings of ${recipe##*/}, from its config.sh:
EOF
  local line name
  while IFS= read -r line; do
    name=${line%%=*}
    case $line in
      "## "*) printf '\n%s\n' "${line#\#\# }" ;;
      [a-z]*=*) printf '  %-30s %s\n' "--${name//_/-} ${!name:-\"\"}" "${line#*\# }" ;;
    esac
  done <"$defaults"
}

check_settings() {
  local name
  for name in stage stop_stage; do
    [[ ${!name} =~ ^[0-9]$ ]] || die "--${name//_/-} is a number from 0 to 9, not '${!name}'"
  done
  [ "$stage" -le "$stop_stage" ] || die "--stage $stage comes after --stop-stage $stop_stage"
  for name in nj train_nodes train_gpus epochs seed; do
    [[ ${!name} =~ ^[0-9]+$ ]] || die "--${name//_/-} is a whole number, not '${!name}'"
  done
  for name in run_commands skip_bad open_vocabulary onnx; do
    [[ ${!name} =~ ^(true|false)$ ]] || die "--${name//_/-} is true or false, not '${!name}'"
  done
  [[ $cmd =~ ^(local|slurm)$ ]] || die "--cmd is local or slurm, not '$cmd'"
  [[ $score_unit =~ ^(word|char)$ ]] || die "--score-unit is word or char, not '$score_unit'"
}

find_recipe "$@"
# shellcheck source=egs/template/config.sh
. "$defaults"
read_config "$recipe/config.sh"
stage=0 stop_stage=9 work_dir=$recipe
# Nothing is written into an installed package.
is_checkout || [[ $recipe != "$root"/* ]] || work_dir=$PWD/${recipe##*/}
found=$recipe command_line=" ${*//_/-} " options="recipe stage stop_stage work_dir $settings"
# shellcheck source=utils/parse_options.sh
. "$root/utils/parse_options.sh"
recipe=$found
[ $# -eq 0 ] || die "unexpected argument '$1'; options look like --corpus DIR"
check_settings

# A text or a unit on the command line beats what config.sh has in its place.
given() { [[ $command_line == *" --$1"[\ =]* ]]; }
if given lm-text; then
  given lm || lm=
  given big-lm || big_lm=
  given vocabulary || [ -n "$lm$big_lm" ] || vocabulary=
fi
! given unit || given lexicon || lexicon=

use_python "recipes${pretrained:+,pretrained}"
mkdir -p -- "$work_dir/exp" 2>/dev/null && [ -w "$work_dir/exp" ] ||
  die "cannot write to $work_dir; name another folder with --work-dir"
work=$(CDPATH='' cd -- "$work_dir" && pwd -P)
data=$work/data exp=$work/exp title=${title:-${recipe##*/}} train_set=train
[ -z "$pretrained" ] || train_set=
exec 9>>"$exp/.lock"
"$ASR_FST_PYTHON" -m asr_fst lock 9 "$work"
rm -rf "$work"/{download,exp/export,exp/jobs,exp/jobs/*}/.*.partial-* # what a killed run left half-written

# stage N NAME: whether to run stage N.
stage() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && echo "== Stage $1: $2 ($SECONDS s)" >&2
}

# job NAME OPTION... -- COMMAND...: a light step, which runs on this machine.
job() {
  "$ASR_FST_PYTHON" -m asr_fst job --work-dir "$work" "$@"
}

# heavy, sharded, training: a step that runs where --cmd says; in --nj shards; under torchrun.
heavy() {
  job --cmd "$cmd" --partition "$partition" --memory "$memory" --time "$time" --sbatch-options "$sbatch_options" "$@"
}

sharded() {
  heavy --nj "$nj" "$@"
}

training() {
  local cores
  cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  heavy --partition "${train_partition:-$partition}" --memory "${train_memory:-$memory}" --time "$train_time" \
    --cpus "${train_cpus:-$((cores < 8 ? cores : 8))}" --gpus "$train_gpus" --nodes "$train_nodes" \
    --processes "${train_processes:-$((train_gpus > 1 ? train_gpus : 1))}" "$@"
}

# input OPTION FILE: adds both to `args`, and the file to `reads`. A URL is downloaded, and corpus:NAME is a file
# that stage 0 took from the corpus.
input() {
  local path=$2
  case $path in
    corpus:*) path=$data/local/${path#corpus:} ;;
    http://* | https://*)
      path=$work/download/${path##*/}
      [ -f "$path" ] || "$ASR_FST_PYTHON" -m asr_fst copy-file "$2" "$path"
      ;;
    /*) ;;
    *) path=$PWD/$path ;;
  esac
  args+=(${1:+"$1"} "$path")
  reads+=(--in "$path")
}

# more_options TEXT: adds a free-form setting to `args`, honouring quotes, and the files that it names to `reads`.
more_options() {
  local word words
  [ -n "$1" ] || return 0
  words=$(xargs printf '%s\n' <<<"$1") || die "the quotes do not match in: $1"
  while IFS= read -r word; do
    if [ -f "$word" ]; then
      input "" "$word"
    elif [ -f "$recipe/$word" ]; then
      input "" "$recipe/$word"
    else
      args+=("$word")
    fi
  done <<<"$words"
}

# Adds what tells a search the transitions and the frame shift.
model_option() {
  if [ -n "$pretrained" ]; then args+=(--frame-shift "$frame_shift"); else input --model "$exp/model"; fi
}

# pretrained_option OPTION: adds the pretrained model, which is a name or a folder.
pretrained_option() {
  if [ -d "$pretrained" ]; then input "$1" "$pretrained"; else args+=(${1:+"$1"} "$pretrained"); fi
}

# Adds --topology, which is a name or a file.
topology_option() {
  if [ -f "$topology" ]; then
    input --topology "$topology"
  elif [ -f "$recipe/$topology" ]; then
    input --topology "$recipe/$topology"
  else
    args+=(--topology "$topology")
  fi
}
