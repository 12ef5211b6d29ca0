# shellcheck shell=bash disable=SC2034
# AN4: 50 minutes of spelled names, addresses and numbers. --lm corpus:flat.arpa uses the corpus's flat LM.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

corpus_url=https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz
lexicon=corpus:lexicon.txt
big_lm_order=3
topology=lr2
epochs=100
train_options="--learning-rate 0.012"
lm_weight=0.6
align=dev
