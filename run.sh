#!/usr/bin/env bash
# The stages of every recipe. `./run.sh --help` lists the options, and docs/stages.md explains them.
# Each step is a job (see `asr-fst job --help`): it runs only if what it reads, or its command, has changed.
# shellcheck disable=SC2154  # Settings come from config.sh.
set -eo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
# shellcheck source=utils/recipe.sh
. "$root/utils/recipe.sh"

if stage 0 data; then
  args=(--held-out "$held_out" --downloads "$work/download") reads=()
  [ -z "$max_utterances" ] || args+=(--max-utterances "$max_utterances")
  [ -z "$corpus" ] || input --corpus "$corpus"
  [ -n "$corpus" ] || [ -z "$corpus_url" ] || args+=(--url "$corpus_url")
  [ ! -f "$recipe/prepare.py" ] || input --script "$recipe/prepare.py"
  ! $run_commands || args+=(--run-commands)
  ! $skip_bad || args+=(--skip-bad)
  for set in $train_set dev test; do reads+=(--out "$data/$set" --audio "$data/$set"); done
  job data "${reads[@]}" --out "$data/local" -- "$root/local/prepare_corpus.py" "$data" "${args[@]}"
fi

# Besides data/test, any data dir named data/test_* is decoded and scored.
test_sets=(test)
for path in "$data"/test_*/text; do [ ! -f "$path" ] || test_sets+=("$(basename "$(dirname "$path")")"); done
sets=(dev "${test_sets[@]}")

if [ -z "$pretrained" ] && stage 1 features; then
  for set in train "${sets[@]}"; do
    args=()
    [ "$set" != train ] || args=(--speeds "$speeds")
    sharded "fbank_$set" --in "$data/$set" --audio "$data/$set" --out "$data/fbank/$set" \
      -- "$root/local/compute_fbank.py" "$data/$set" "$data/fbank/$set" "${args[@]}"
  done
fi

if stage 2 lang; then
  args=() reads=()
  if [ -n "$lexicon" ]; then
    input --lexicon "$lexicon"
  else
    if [ -n "$pretrained" ]; then
      pretrained_option --model
    else
      args+=(--unit "$unit")
      [ "$unit" != bpe ] || args+=(--vocab-size "$vocab_size")
      input --transcripts "$data/train/text"
    fi
    [ -z "$lm_text" ] || input --text "$lm_text"
    [ -z "$vocabulary" ] || input --text "$vocabulary"
  fi
  more_options "$lang_options"
  job lang "${reads[@]}" --out "$data/lang" -- "$root/local/prepare_lang.py" "$data/lang" "${args[@]}"
fi

# language_model NAME GIVEN ORDER PRUNE: data/lm/NAME.arpa, copied if it is given and estimated otherwise.
language_model() {
  local out=$data/lm/$1.arpa text=$lm_text
  args=() reads=()
  if [ -n "$2" ]; then
    input "" "$2"
    job "lm_$1" "${reads[@]}" --out "$out" -- "$root/utils/copy_file.py" "${args[@]}" "$out"
    return
  fi
  [ -z "$pretrained" ] || text=$data/lang/text.txt
  input "" "${text:-$data/train/text}"
  [ -n "$text" ] || args+=(--utterance-ids)
  for set in ${lm_text:+$lm_exclude}; do input --exclude "$data/$set/text"; done
  [ -z "$4" ] || args+=(--prune "$4")
  heavy "lm_$1" "${reads[@]}" --in "$data/lang/words.txt" --out "$out" \
    -- "$root/local/train_lm.py" "${args[@]}" "$out" --order "$3" --lang "$data/lang"
}

if stage 3 LM; then
  language_model small "${lm:-$big_lm}" "$lm_order" "$lm_prune"
  language_model large "${big_lm:-$lm}" "$big_lm_order" "$big_lm_prune"
  args=()
  [ -n "$lm" ] || [ -z "$big_lm" ] || args=(--max-order "$lm_order")
  heavy G --in "$data/lang" --in "$data/lm/small.arpa" --out "$data/lm/G.fst" \
    -- "$root/local/arpa_to_fst.py" "$data/lang" "$data/lm/small.arpa" "$data/lm/G.fst" "${args[@]}"
fi

# compile_graph NAME OUT [MODEL]
compile_graph() {
  args=() reads=(--in "$data/lang" --in "$data/lm/G.fst")
  if [ -n "$3" ]; then input --model "$3"; else topology_option; fi
  ! $open_vocabulary || args+=(--open-vocabulary)
  heavy "$1" "${reads[@]}" --out "$2" -- "$root/local/compile_hlg.py" "$data/lang" "$data/lm/G.fst" "$2" "${args[@]}"
}

if stage 4 graph; then
  compile_graph graph "$exp/graph"
fi

# A context tree changes the columns, so such a model has a graph of its own.
graph=$exp/graph
[ "$context" = mono ] || graph=$exp/model/graph

if [ -z "$pretrained" ] && stage 5 train; then
  args=(--dev "$data/fbank/dev") reads=(--in "$data/lang" --in "$data/fbank/train" --in "$data/fbank/dev")
  topology_option
  args+=(--context "$context" --epochs "$epochs" --seed "$seed")
  more_options "$train_options"
  job check "${reads[@]}" --in "$data/lm/G.fst" --in "$data/train" --in "$data/dev" \
    -- "$root/utils/check_data.py" "$data/lang" "$data/fbank/train" \
    --data "$data/train" --data "$data/dev" --lm "$data/lm/G.fst" "${args[@]}"
  training train "${reads[@]}" --out "$exp/model" \
    -- "$root/steps/train.py" "$data/lang" "$data/fbank/train" "$exp/model" "${args[@]}"
  [ "$context" = mono ] || compile_graph model_graph "$graph" "$exp/model"
  for set in $align; do
    sharded "align_$set" --merge texts --in "$data/lang" --in "$exp/model" --in "$data/fbank/$set" \
      --out "$exp/align_$set" -- "$root/steps/align.py" "$data/lang" "$exp/model" "$data/fbank/$set" "$exp/align_$set"
  done
fi

# search NAME GRAPH SET [OPTION...]: decodes a set's emissions into exp/NAME_SET.
search() {
  local out=$exp/$1_$3 emissions=$exp/emissions/$3.npz
  args=(--lm-weight "$lm_weight" --word-penalty "$word_penalty" --beam "$beam" --max-active "$max_active" "${@:4}")
  reads=(--in "$2" --in "$emissions")
  [ "$1" = blob ] || model_option
  more_options "$decode_options"
  sharded "$1_$3" --merge "$root/steps/merge_decodes.py" "${reads[@]}" --out "$out" \
    -- "$root/steps/decode.py" "$2" "$emissions" "$out" "${args[@]}"
}

if stage 6 decode; then
  for set in "${sets[@]}"; do
    args=() reads=()
    if [ -n "$pretrained" ]; then
      pretrained_option ""
      input "" "$data/$set"
      reads+=(--audio "$data/$set")
    else
      input "" "$exp/model"
      input "" "$data/fbank/$set"
    fi
    sharded "emissions_$set" --merge archives "${reads[@]}" --out "$exp/emissions/$set.npz" \
      -- "$root/steps/compute_emissions.py" "${args[@]}" "$exp/emissions/$set.npz"
    search decode "$graph" "$set" --lattices --lattice-beam "$lattice_beam"
  done
fi

if stage 7 rescore; then
  # The weights are chosen on the whole of dev, and only then applied to test.
  large=$data/lm/large.arpa
  heavy rescore_dev --in "$exp/decode_dev" --in "$large" --in "$data/dev/text" --out "$exp/rescore_dev" \
    -- "$root/steps/rescore.py" "$exp/decode_dev" "$large" "$exp/rescore_dev" \
    --lm-weight "$lm_weights" --word-penalty "$word_penalties" --reference "$data/dev/text" --unit "$score_unit"
  for set in "${test_sets[@]}"; do
    sharded "rescore_$set" --merge "$root/steps/merge_decodes.py" --in "$exp/decode_$set" --in "$large" \
      --in "$exp/rescore_dev/weights.json" --out "$exp/rescore_$set" \
      -- "$root/steps/rescore.py" "$exp/decode_$set" "$large" "$exp/rescore_$set" --weights-from "$exp/rescore_dev"
  done
fi

if stage 8 export; then
  args=() reads=(--in "$graph")
  [ -z "$layout" ] || args+=(--layout "$layout")
  model_option
  heavy blob "${reads[@]}" --out "$exp/export/graph.wfst" \
    -- "$root/steps/export_blob.py" "$graph" "$exp/export/graph.wfst" --runtime "${args[@]}"
  job weights --in "$exp/rescore_dev/weights.json" --out "$exp/export/weights.json" \
    -- "$root/utils/copy_file.py" "$exp/rescore_dev/weights.json" "$exp/export/weights.json"
  if [ -z "$pretrained" ] && $onnx; then
    args=() reads=(--in "$exp/model")
    more_options "$onnx_options"
    job onnx "${reads[@]}" --out "$exp/export/model.onnx" \
      -- "$root/steps/export_onnx.py" "$exp/model" "$exp/export" "${args[@]}"
  fi
  for set in "${sets[@]}"; do search blob "$exp/export/graph.wfst" "$set"; done
fi

if stage 9 report; then
  reads=(--in "$exp/decode_dev")
  for path in "$exp"/{decode,rescore,blob}_* "$exp"/{graph,model,export} "$data"/*/{text,utt2spk}; do
    [ ! -e "$path" ] || reads+=(--in "$path")
  done
  job report "${reads[@]}" --out "$exp/results.json" --out "$exp/results.txt" --out "$exp/report.html" \
    -- "$root/steps/report.py" "$work" --unit "$score_unit" --title "$title" --note "$note" --quiet
  cat "$exp/results.txt"
  echo "The full report is $exp/report.html"
fi
