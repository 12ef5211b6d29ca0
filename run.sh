#!/usr/bin/env bash
# The stages of every recipe. `./run.sh --help` lists the options, and docs/stages.md explains them.
# A step runs only if its command, or what it reads, has changed.
# shellcheck disable=SC2154  # The variables are the settings, and the paths of asr_fst/recipe/layout.py.
set -eo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
# shellcheck source=utils/recipe.sh
. "$root/utils/recipe.sh"

stage_0() { # data
  if [ -n "$segment_with" ]; then
    step segment local/segment.py "$segment_with" "$corpus" "$segmented" --language="$language" --skip-bad="$skip_bad"
    corpus=$segmented
  fi
  step data local/prepare_corpus.py "$data" --corpus="$corpus" --url="$corpus_url" --script="$prepare_script" \
    --downloads="$downloads" --held-out="$held_out" --max-utterances="$max_utterances" \
    --train-hours="$train_hours" --run-commands="$run_commands" --skip-bad="$skip_bad"
}

stage_1() { # features
  [ -z "$pretrained" ] || return 0
  options=(--encoder="$encoder" --init="$init" --train-layers="$train_layers")
  step fbank_train local/compute_fbank.py "$data/train" "$fbank/train" --speeds="$speeds" "${options[@]}"
  for set in "${sets[@]}"; do
    step "fbank_$set" local/compute_fbank.py "$data/$set" "$fbank/$set" "${options[@]}"
  done
}

stage_2() { # lang
  options=(--language="$language" --clean-text="$clean_text" --model="$tokens_from" "${lang_options[@]}")
  if [ -n "$lexicon" ]; then
    step lang local/prepare_lang.py "$lang" --lexicon="$lexicon" "${to_guess[@]}" "${options[@]}"
  else
    step lang local/prepare_lang.py "$lang" --transcripts="$transcripts" --text="$lm_text" --text="$vocabulary" \
      --unit="$unit" --vocab-size="$vocab_size" --lm="${lm:-$big_lm}" "${options[@]}"
  fi
}

stage_3() { # LM
  if [ -n "$lm$big_lm" ]; then
    step lm_small utils/copy_file.py "${lm:-$big_lm}" "$small_arpa"
    step lm_large utils/copy_file.py "${big_lm:-$lm}" "$large_arpa"
  else
    step lm_small local/train_lm.py "${lm_source[@]}" "$small_arpa" --lang="$lang" --order="$lm_order" --prune="$lm_prune"
    step lm_large local/train_lm.py "${lm_source[@]}" "$large_arpa" --lang="$lang" --order="$big_lm_order" \
      --prune="$big_lm_prune"
  fi
  step G local/arpa_to_fst.py "$lang" "$small_arpa" "$g_fst" --max-order="$max_order"
}

stage_4() { # graph
  step graph local/compile_hlg.py "$lang" "$g_fst" "$graph" --topology="$topology" --open-vocabulary="$open_vocabulary"
}

stage_5() { # train
  [ -z "$pretrained" ] || return 0
  options=(--dev="$fbank/dev" --topology="$topology" --context="$context" --epochs="$epochs" --seed="$seed"
    --streaming="$streaming" --init="$init" --noise-dir="$noise_dir" --rir-dir="$rir_dir" "${train_options[@]}")
  step check utils/check_data.py "$lang" "$fbank/train" --data="$data/train" --data="$data/dev" --lm="$g_fst" "${options[@]}"
  step train steps/train.py "$lang" "$fbank/train" "$model" "${options[@]}"
  if [ "$context" != mono ]; then
    step model_graph local/compile_hlg.py "$lang" "$g_fst" "$model_graph" --model="$model" --open-vocabulary="$open_vocabulary"
  fi
  for set in "${align[@]}"; do
    step "align_$set" steps/align.py "$lang" "$model" "$fbank/$set" "${aligned}_$set"
  done
}

stage_6() { # decode
  for set in "${sets[@]}"; do
    step "emissions_$set" steps/compute_emissions.py "${pretrained:-$model}" "$model_input/$set" "$emissions/$set.npz"
    step "decode_$set" steps/decode.py "$decoding_graph" "$emissions/$set.npz" "${decoded}_$set" --model="$own_model" \
      --lm-weight="$lm_weight" --word-penalty="$word_penalty" --beam="$beam" --max-active="$max_active" \
      --lattices --lattice-beam="$lattice_beam" "${decode_options[@]}"
  done
  # For the report: which training transcripts look wrong, and the errors on a sample of them.
  [ -z "$pretrained" ] && [ -d "$fbank/train" ] || return 0
  step fit steps/fit_transcripts.py "$lang" "$model" "$fbank/train" "$fit"
  step fit_decode steps/decode.py "$decoding_graph" "$fit/emissions.npz" "$fit_decoded" --model="$model" \
    --weights-from="${decoded}_dev/decode.json" "${decode_options[@]}"
}

stage_7() { # rescore: the weights are chosen on dev, and only then applied to test
  step rescore_dev steps/rescore.py "${decoded}_dev" "$large_arpa" "${rescored}_dev" --reference="$data/dev/text" \
    --lm-weight="$lm_weights" --word-penalty="$word_penalties" --unit="$score_unit" --lang="$lang" --neural-lm="$neural_lm"
  for set in "${test_sets[@]}"; do
    step "rescore_$set" steps/rescore.py "${decoded}_$set" "$large_arpa" "${rescored}_$set" --weights-from="${rescored}_dev" \
      --neural-lm="$neural_lm"
  done
}

stage_8() { # export: the weights are chosen, and the errors counted, with the very files that are shipped
  step blob steps/export_blob.py "$decoding_graph" "$export/graph.wfst" --runtime --lexicon --layout="$layout" \
    --model="$own_model" --emissions="${pretrained:+$emissions/dev.npz}"
  if $onnx; then
    step onnx steps/export_onnx.py "$model" "$export" "${onnx_options[@]}"
    for set in "${sets[@]}"; do
      step "export_emissions_$set" steps/compute_emissions.py "$export" "$data/$set" "$export_emissions/$set.npz"
    done
  else
    discard onnx
    export_emissions=$emissions
  fi
  step tune_dev steps/decode.py "$export/graph.wfst" "$export_emissions/dev.npz" "$tuning" \
    --weights-from="${decoded}_dev/decode.json" --lattices --lattice-beam="$lattice_beam"
  step weights steps/tune_weights.py "$tuning" "$data/dev/text" "$export/weights.json" \
    --lm-weight="$lm_weights" --word-penalty="$word_penalties" --unit="$score_unit" --lang="$lang"
  for set in "${sets[@]}"; do
    step "blob_$set" steps/decode.py "$export/graph.wfst" "$export_emissions/$set.npz" "${blob_decoded}_$set" \
      --weights-from="$export/weights.json"
  done
  step calibrate steps/calibrate.py "$export/graph.wfst" "$export_emissions/dev.npz" "$data/dev/text" \
    "$export/confidence.json" --model="$own_model" --weights-from="$export/weights.json" --lang="$lang"
  if [ "$streaming" = true ]; then
    step c steps/export_c.py "$model" "$export" --weights-from="$export/weights.json"
  else
    discard c
  fi
}

stage_9() { # report
  step report steps/report.py "$work" --unit="$score_unit" --title="$title" --note="$note" --quiet
  echo "The full report is $report"
  cat "$results_table"
}

run_stages
