# shellcheck shell=bash disable=SC2034
# Mini LibriSpeech: 5.3 hours. The test set is dev-clean, so the dev set is held-out training speakers.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

lexicon=https://www.openslr.org/resources/11/librispeech-lexicon.txt
lm=https://www.openslr.org/resources/11/3-gram.pruned.3e-7.arpa.gz
big_lm=https://www.openslr.org/resources/11/3-gram.pruned.1e-7.arpa.gz
lang_options="--case upper --unknown-token SPN" # so that cmudict works too
epochs=40
train_options="--config medium --front-channels 48 --subsampling 4 --batch-seconds 60 --learning-rate 0.006 --mmi-order 3 --mmi-histories 250 --dropout 0.1"
held_out=0.04
lm_exclude=dev # LibriSpeech's texts hold the training transcripts, and so dev's
lm_weight=1.15
lm_weights=0.8,0.9,1,1.1,1.2,1.3,1.45,1.6
word_penalty=2
word_penalties=0,1,2,3
beam=18
max_active=5000
lm_order=3
lm_prune=0,1,1
big_lm_prune=0,0,1,1
