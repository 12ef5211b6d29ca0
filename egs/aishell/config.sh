# shellcheck shell=bash disable=SC2034
# AISHELL-1: 178 hours of Mandarin. Each character is a token and a word of the LM.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

lm_text=corpus:lm_text.txt
train_options="--config medium"
score_unit=char
