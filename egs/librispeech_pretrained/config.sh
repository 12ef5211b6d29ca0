# shellcheck shell=bash disable=SC2034
# LibriSpeech with a pretrained wav2vec 2.0 model: nothing is trained but the LMs.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

pretrained=facebook/wav2vec2-base-960h
topology=ctc
open_vocabulary=true
lm_text=https://www.openslr.org/resources/11/librispeech-lm-norm.txt.gz
lm_order=3
lm_prune=0,1,1
big_lm_prune=0,0,1,1
lm_weight=0.5
lm_weights=0.2,0.3,0.4,0.5,0.6,0.8,1
word_penalties=-1,-0.5,0,0.5,1
