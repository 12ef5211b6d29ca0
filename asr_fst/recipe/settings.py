"""Every setting of a recipe. config.sh, the options of run.sh and its --help all follow from this class."""

from dataclasses import dataclass, replace
from typing import Any

from asr_fst.hmm.units import is_model_dir, is_on_encoder, read_model_json
from asr_fst.lang.language import is_unspaced
from asr_fst.search.settings import SearchSettings
from asr_fst.settings import check_limits, choice, number, setting

_MANY = 1 << 31
SPEEDS = "0.9,1,1.1"


def _file(text: str, **more: Any) -> Any:
    """A path, a URL, or corpus:NAME."""
    return setting("", text, kind="file", **more)


def _options(command: str) -> Any:
    return setting("", f"more options of {command}", kind="options", command=command)


@dataclass(frozen=True)
class RecipeSettings:
    """A setting with a `section` starts that part of config.sh. An empty value, or None, leaves the choice open."""

    corpus: str = _file(
        "a table, manifests, STM, a Kaldi data dir, Common Voice, or a folder of audio and text files",
        section="Stages 0 and 1: data and features",
    )
    corpus_url: str = setting("", "a tar archive to download when no corpus is named")
    segment_with: str = setting("", "a model that cuts the corpus, a folder of long recordings", kind="model")
    held_out: float = number(0.1, 1e-9, 0.4, "the share of the training speech that a missing dev or test set gets")
    max_utterances: int | None = number(None, 1, _MANY, "keep at most this many of each dev and test set")
    train_hours: float | None = number(None, 1e-9, _MANY, "keep about so much of the training speech")
    run_commands: bool = setting(False, "whether commands in wav.scp may run")
    skip_bad: bool = setting(False, "leave out faulty utterances, where they would stop the stage")
    speeds: str = setting(
        "auto", f"of the training set; auto is {SPEEDS}, or 1 on a pretrained encoder", kind="numbers"
    )
    encoder: str = setting("", "a Hugging Face encoder to train on, by name or folder", kind="model")
    init: str = setting("", "a model dir or Hugging Face CTC model to start from", kind="model")
    train_layers: int | None = number(None, 0, 1000, "its top layers that train; by default 0, or 4 with init")

    language: str = setting(
        "", "an ISO 639 code, such as en or tr: numbers are then spelled out", section="Stage 2: lang"
    )
    clean_text: bool = setting(True, "whether case, punctuation and the like are cleaned from all text")
    lexicon: str = _file("a pronunciation lexicon; without one, words are spelled")
    g2p: bool = setting(True, "whether to guess the words that it lacks: of train, vocabulary and lm_text")
    unit: str = choice("char", "bpe", text="what spells words: char or bpe")
    vocab_size: int = number(500, 3, 1 << 20, "the most BPE tokens")
    vocabulary: str = _file("a list of more words to spell or guess, such as those of a given LM")
    lang_options: str = _options("prepare-lang")

    lm: str = _file(
        "an ARPA model for the first pass; by default big_lm cut to lm_order, or else estimated",
        section="Stage 3: language models",
    )
    big_lm: str = _file("an ARPA model for rescoring; by default lm, or else estimated")
    lm_text: str = _file("sentences to estimate them from; by default the training transcripts")
    lm_exclude: str = setting("", "sets whose transcripts are taken out of lm_text, such as dev", kind="sets")
    lm_order: int = number(2, 1, 32, "the order of the first-pass model")
    lm_prune: str = setting("", "its count thresholds, such as 0,1", kind="numbers")
    big_lm_order: int = number(4, 1, 32, "the order of the rescoring model")
    big_lm_prune: str = setting("", "its count thresholds, such as 0,0,1,1", kind="numbers")

    topology: str = setting(
        "",
        "ctc, an HMM's name (see compile-hlg --help), or a file; by default hmm2, or the model's",
        section="Stages 4 and 5: graph and model",
    )
    open_vocabulary: bool | None = setting(
        None, "spell out words that the lexicon lacks; by default with a CTC model's head"
    )
    context: str = choice("mono", "biphone", "triphone", text="mono, biphone or triphone")
    streaming: bool | None = setting(None, "whether the network works on live audio, and in C; by default false")
    epochs: int | None = number(None, 1, 100_000, "passes over the training set; by default 40, or fewer if pretrained")
    seed: int = number(0, 0, _MANY, "of the weights, the batches and the augmentation")
    noise_dir: str = _file("a folder of your own noise, without speech, to add in training")
    rir_dir: str = _file("a folder of room impulse responses, to apply in training")
    train_options: str = _options("train")
    align: str = setting("", 'sets to align with the trained model, such as "train dev"', kind="sets")
    pretrained: str = setting(
        "", "a Hugging Face CTC model, by name or folder, in place of stages 1 and 5", kind="model"
    )

    lm_weight: float | None = setting(
        None, "of the first pass; by default 1, or less if pretrained", section="Stages 6 and 7: decoding and rescoring"
    )
    word_penalty: float = setting(SearchSettings.word_penalty, "the cost of each word in the first pass")
    beam: float = setting(SearchSettings.beam, "of the search")
    max_active: int = setting(SearchSettings.max_active, "the most states that the search keeps at a frame")
    lattice_beam: float = setting(SearchSettings.lattice_beam, "how much worse than the best a lattice's path may be")
    decode_options: str = _options("decode")
    lm_weights: str = setting("", "to try on dev; by default 0.3 to 3, or 0.02 to 1 if pretrained", kind="numbers")
    word_penalties: str = setting("-1,0,1", "with each of these", kind="numbers")
    neural_lm: str = setting("", "a Hugging Face causal LM to mix with the n-gram in rescoring", kind="model")

    layout: str = choice(
        *("", "plain", "static", "factored"),
        text="of the blob: plain, static or factored; by default export-blob's choice",
        section="Stages 8 and 9: export and report",
    )
    onnx: bool = setting(True, "whether to export the model beside the blob")
    onnx_options: str = _options("export-onnx")
    score_unit: str = choice("", "word", "char", text="word or char; by default char if the language has no spaces")
    title: str = setting("", "of the report; by default the recipe's name")
    note: str = setting("", "a sentence to show with the results")

    cmd: str = choice("local", "slurm", text="local or slurm", section="Where jobs run")
    nj: int = number(2, 1, _MANY, "shards for features, alignment, decoding and rescoring")
    partition: str = setting("", "Slurm's partition; empty values leave Slurm's defaults")
    memory: str = setting("", "for each job, such as 8G")
    time: str = setting("", "the limit for each job but training, such as 2:00:00")
    sbatch_options: str = setting("", "more options of sbatch, such as --account=speech")
    train_partition: str = setting("", "by default partition")
    train_memory: str = setting("", "for each node; by default memory")
    train_time: str = setting("", "the limit for training, which is then submitted again")
    train_cpus: int | None = number(None, 1, _MANY, "cores for each node; by default this machine's, 8 at most")
    train_gpus: int = number(0, 0, _MANY, "GPUs to train on, on each node")
    train_processes: int | None = number(None, 0, _MANY, "torchrun's processes on each node; by default one a GPU")
    train_nodes: int = number(1, 1, _MANY, "nodes, on Slurm")
    inference_gpu: bool = setting(False, "whether each shard that runs a network gets a GPU, in train_partition")

    def __post_init__(self) -> None:
        check_limits(self)

    @property
    def ctc_model(self) -> str:
        """The Hugging Face model whose tokens and head are used, if any."""
        return self.pretrained or ("" if is_model_dir(self.init) else self.init)

    @property
    def on_encoder(self) -> bool:
        return bool(self.encoder or self.ctc_model or is_on_encoder(self.init))

    @property
    def needs_transformers(self) -> bool:
        return bool(self.hub_models)

    @property
    def hub_models(self) -> list[str]:
        """The Hugging Face models that the jobs will load."""
        names = filter(None, (self.encoder, self.init, self.pretrained, self.segment_with, self.neural_lm))
        bases = (
            read_model_json(name).get("features", {}).get("encoder") if is_model_dir(name) else name for name in names
        )
        return list(filter(None, bases))

    def completed(self) -> "RecipeSettings":
        """With the defaults that depend on the model filled in."""
        pretrained, first = bool(self.ctc_model), read_model_json(self.init) if is_model_dir(self.init) else {}
        usual_weight = 0.2 if pretrained else 1.0  # A pretrained model knows its language, and gains less from an LM.
        grid = "0.02,0.05,0.1,0.15,0.2,0.3,0.5,0.7,1" if pretrained else "0.3,0.5,0.7,1,1.3,1.6,2,2.5,3"
        return replace(
            self,
            speeds=self.speeds if self.speeds != "auto" else "1" if self.on_encoder else SPEEDS,
            topology=self.topology or first.get("topology", "ctc" if pretrained else "hmm2"),
            streaming=first.get("network", {}).get("streaming") or None if self.streaming is None else self.streaming,
            open_vocabulary=pretrained if self.open_vocabulary is None else self.open_vocabulary,
            lm_weight=usual_weight if self.lm_weight is None else self.lm_weight,
            lm_weights=self.lm_weights or grid,
            onnx=self.onnx and not self.pretrained,
            score_unit=self.score_unit or ("char" if is_unspaced(self.language) else "word"),
        )


# What only a model that the recipe trains has a use for.
OF_TRAINING = (
    "speeds",
    "encoder",
    "init",
    "train_layers",
    "unit",
    "vocab_size",
    "context",
    "streaming",
    "epochs",
    "seed",
    "noise_dir",
    "rir_dir",
    "train_options",
    "align",
    "onnx_options",
)
# What suits only the network that a recipe was written for.
OF_NETWORK = ("encoder", "init", "train_layers", "speeds", "epochs", "train_options", "onnx_options")
