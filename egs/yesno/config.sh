# shellcheck shell=bash disable=SC2034
# yesno: one speaker says eight Hebrew words, each yes or no, in each of 60 recordings.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

corpus_url=https://www.openslr.org/resources/1/waves_yesno.tar.gz
lexicon=corpus:lexicon.txt
lm_order=1
big_lm_order=2
speeds=1
epochs=20
nj=1
