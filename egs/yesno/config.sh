# shellcheck shell=bash disable=SC2034
# yesno: one speaker says eight Hebrew words, each yes or no, in each of 60 recordings.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

corpus_url=https://www.openslr.org/resources/1/waves_yesno.tar.gz
lexicon=corpus:lexicon.txt
lm_order=1
big_lm_order=2
topology=lr3
epochs=40
train_options="--subsampling 8 --layers 1 --width 32 --kernel 3 --front-channels 16 --front-layers 2 --anchor 0 --column-prior 0 --dropout 0 --time-mask 0 --batch-seconds 14 --learning-rate 0.01"
nj=1
