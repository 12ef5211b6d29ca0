# shellcheck shell=bash disable=SC2034
# LibriSpeech with a pretrained wav2vec 2.0 model: no training. The LMs are the published ones, unless
# --lm-text names a text to estimate them from.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

pretrained=facebook/wav2vec2-base-960h
vocabulary=https://www.openslr.org/resources/11/librispeech-vocab.txt
lm=https://www.openslr.org/resources/11/3-gram.pruned.3e-7.arpa.gz
big_lm=https://www.openslr.org/resources/11/4-gram.arpa.gz
lm_order=3
lm_prune=0,1,1
big_lm_prune=0,0,1,1
lm_weights=0.2,0.3,0.4,0.5,0.6,0.8,1
word_penalties=-1,-0.5,0,0.5,1
