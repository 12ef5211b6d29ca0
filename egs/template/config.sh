# shellcheck shell=bash disable=SC2034
# The recipe's settings. `run.sh --some-name VALUE` overrides some_name for one run.
# A relative path here starts from this folder. A lexicon, word list, text or LM may also be a URL, or corpus:NAME
# for a file that prepare.py took from the corpus.

## Stages 0 and 1: data and features
corpus=               # a table, manifests, STM, a Kaldi data dir, Common Voice, or a folder of audio and text files
corpus_url=           # a tar archive to download when no corpus is named
segment_with=         # a model that cuts the corpus, a folder of long recordings
held_out=0.1          # the share of the training speech that a missing dev or test set gets
max_utterances=       # keep at most this many of each dev and test set
train_hours=          # keep about so much of the training speech
run_commands=false    # whether commands in wav.scp may run
skip_bad=false        # leave out faulty utterances, where they would stop the stage
speeds=auto           # of the training set; auto is 0.9,1,1.1, or 1 on a pretrained encoder
encoder=              # a Hugging Face encoder to train on, by name or folder
init=                 # a model dir or Hugging Face CTC model to start from
train_layers=         # its top layers that train; by default 0, or 4 with init

## Stage 2: lang
language=             # an ISO 639 code, such as en or tr: numbers are then spelled out
clean_text=true       # whether case, punctuation and the like are cleaned from all text
lexicon=              # a pronunciation lexicon; without one, words are spelled
g2p=true              # whether to guess the words that it lacks: of train, vocabulary and lm_text
unit=char             # what spells words: char or bpe
vocab_size=500        # the most BPE tokens
vocabulary=           # a list of more words to spell or guess, such as those of a given LM
lang_options=         # more options of prepare-lang

## Stage 3: language models
lm=                   # an ARPA model for the first pass; by default big_lm cut to lm_order, or else estimated
big_lm=               # an ARPA model for rescoring; by default lm, or else estimated
lm_text=              # sentences to estimate them from; by default the training transcripts
lm_exclude=           # sets whose transcripts are taken out of lm_text, such as dev
lm_order=2            # the order of the first-pass model
lm_prune=             # its count thresholds, such as 0,1
big_lm_order=4        # the order of the rescoring model
big_lm_prune=         # its count thresholds, such as 0,0,1,1

## Stages 4 and 5: graph and model
topology=             # ctc, an HMM's name (see compile-hlg --help), or a file; by default hmm2, or the model's
open_vocabulary=      # spell out words that the lexicon lacks; by default with a CTC model's head
context=mono          # mono, biphone or triphone
streaming=            # whether the network works on live audio, and in C; by default false
epochs=               # passes over the training set; by default 40, or fewer if pretrained
seed=0                # of the weights, the batches and the augmentation
noise_dir=            # a folder of your own noise, without speech, to add in training
rir_dir=              # a folder of room impulse responses, to apply in training
train_options=        # more options of train
align=                # sets to align with the trained model, such as "train dev"
pretrained=           # a Hugging Face CTC model, by name or folder, in place of stages 1 and 5

## Stages 6 and 7: decoding and rescoring
lm_weight=            # of the first pass; by default 1, or less if pretrained
word_penalty=0        # the cost of each word in the first pass
beam=20               # of the search
max_active=10000      # the most states that the search keeps at a frame
lattice_beam=8        # how much worse than the best a lattice's path may be
decode_options=       # more options of decode
lm_weights=           # to try on dev; by default 0.3 to 3, or 0.02 to 1 if pretrained
word_penalties=-1,0,1 # with each of these
neural_lm=            # a Hugging Face causal LM to mix with the n-gram in rescoring

## Stages 8 and 9: export and report
layout=               # of the blob: plain, static or factored; by default export-blob's choice
onnx=true             # whether to export the model beside the blob
onnx_options=         # more options of export-onnx
score_unit=           # word or char; by default char if the language has no spaces
title=                # of the report; by default the recipe's name
note=                 # a sentence to show with the results

## Where jobs run
cmd=local             # local or slurm
nj=2                  # shards for features, alignment, decoding and rescoring
partition=            # Slurm's partition; empty values leave Slurm's defaults
memory=               # for each job, such as 8G
time=                 # the limit for each job but training, such as 2:00:00
sbatch_options=       # more options of sbatch, such as --account=speech
train_partition=      # by default partition
train_memory=         # for each node; by default memory
train_time=           # the limit for training, which is then submitted again
train_cpus=           # cores for each node; by default this machine's, 8 at most
train_gpus=0          # GPUs to train on, on each node
train_processes=      # torchrun's processes on each node; by default one a GPU
train_nodes=1         # nodes, on Slurm
inference_gpu=false   # whether each shard that runs a network gets a GPU, in train_partition
