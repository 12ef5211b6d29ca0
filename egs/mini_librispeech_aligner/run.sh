#!/usr/bin/env bash
# Runs this recipe: its settings are in config.sh, and `./run.sh --help` lists the options.
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
# shellcheck source=/dev/null
[ ! -f "$here/path.sh" ] || . "$here/path.sh"
root=$here/../..
[ -f "$root/utils/recipe.sh" ] || root=$(asr-fst root) || exit 1
exec bash "$root/run.sh" --recipe "$here" "$@"
