# shellcheck shell=bash disable=SC2034
# Mini LibriSpeech on Whisper's frozen encoder. The test set is dev-clean, so the dev set is held-out training speakers.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

encoder=openai/whisper-small
lexicon=https://www.openslr.org/resources/11/librispeech-lexicon.txt
lm=https://www.openslr.org/resources/11/3-gram.pruned.3e-7.arpa.gz
big_lm=https://www.openslr.org/resources/11/3-gram.pruned.1e-7.arpa.gz
lang_options="--case upper --unknown-token SPN" # so that cmudict works too
train_options="--upsampling 1" # a phone needs no more than a frame of 40 ms
held_out=0.04
lm_exclude=dev # LibriSpeech's texts hold the training transcripts, and so dev's
lm_weight=1.15
lm_weights=0.8,1,1.15,1.3,1.45,1.6,1.8,2
word_penalty=2
word_penalties=1,2,3,4
beam=24
max_active=15000
lattice_beam=10
lm_order=3
lm_prune=0,1,1
big_lm_prune=0,0,1,1
