# shellcheck shell=bash disable=SC2034
# A small synthetic corpus, made by espeak-ng: it needs no download.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

lexicon=corpus:lexicon.txt
lm_text=corpus:lm_text.txt
big_lm_order=3
epochs=30
train_options="--batch-seconds 40 --transitions learned"
nj=1
note="This speech is synthetic, made by espeak-ng. The an4 recipe has real speech."
