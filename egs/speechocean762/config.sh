# shellcheck shell=bash disable=SC2034
# speechocean762 (Zhang et al., 2021): English read by children and adults whose first language is Mandarin.
# It adapts Parakeet's top layers, and estimates its LMs from the training transcripts.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

corpus_url=https://www.openslr.org/resources/101/speechocean762.tar.gz
init=nvidia/parakeet-ctc-0.6b
lm_order=3
