# shellcheck shell=bash disable=SC2034
# LibriSpeech: 960 hours, with BPE units and the published LMs, set for four GPUs. Not yet run in full.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

unit=bpe
vocabulary=https://www.openslr.org/resources/11/librispeech-vocab.txt
lm=https://www.openslr.org/resources/11/3-gram.pruned.3e-7.arpa.gz
big_lm=https://www.openslr.org/resources/11/4-gram.arpa.gz
epochs=30
train_options="--config large"
lm_weight=0.5
nj=32
memory=32G
train_memory=128G
train_cpus=16
train_gpus=4
