# shellcheck shell=bash disable=SC2034
# Mini LibriSpeech for word and phone times: three states a phone, frames of 10 ms, and a network that hears little
# context. It makes far more word errors than mini_librispeech, so --stop-stage 5 will do.
# Settings that are not here have the defaults of ../template/config.sh; `./run.sh --help` lists them all.

lexicon=https://www.openslr.org/resources/11/librispeech-lexicon.txt
lang_options="--case upper --unknown-token SPN --silence SIL" # so that cmudict works too
speeds=1
held_out=0.04
topology=lr3-sil
epochs=3
train_options="--width 96 --layers 3 --kernel 5 --front-channels 12 --batch-seconds 30 --learning-rate 0.008"
