# shellcheck shell=bash disable=SC2034
# speechocean762 (Zhang et al., 2021): English read by children and adults whose first language is Mandarin.
# It adapts all of Parakeet's layers, and estimates its LMs from the training transcripts.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

corpus_url=https://www.openslr.org/resources/101/speechocean762.tar.gz
init=nvidia/parakeet-ctc-0.6b
train_layers=24
epochs=2
lm_order=3
lm_weight=0.3
word_penalty=-1
lm_weights=0.2,0.3,0.4,0.5,0.6,0.8
word_penalties=-3,-2,-1,0
