"""One timed job in a process of its own, which prints a line of JSON. The other benchmarks start it."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from harness import best_time
from kaldi_peer import LM_WEIGHT, MAX_ACTIVE

from asr_fst.fst.symbols import SymbolTable


def k2_compile(lang: str, g: str, out: str) -> dict:
    """Compose, determinize, remove epsilons and compose with the CTC topology, as icefall does."""
    import k2
    import torch

    tokens, words = SymbolTable.read(f"{lang}/tokens.txt"), SymbolTable.read(f"{lang}/words.txt")
    start = time.perf_counter()
    lexicon, grammar = (k2.arc_sort(k2.Fsa.from_dict(torch.load(path))) for path in (f"{lang}/L_disambig.pt", g))
    lg = k2.connect(k2.determinize(k2.connect(k2.compose(lexicon, grammar))))
    labels = lg.labels.clone()
    labels[labels >= tokens.ids["#0"]] = 0
    lg.labels = labels
    lg.aux_labels.values[lg.aux_labels.values == words.ids["#0"]] = 0
    lg = k2.connect(k2.remove_epsilon(lg))
    lg.aux_labels = lg.aux_labels.remove_values_eq(0)
    hlg = k2.arc_sort(k2.connect(k2.compose(k2.ctc_topo(tokens.ids["#0"] - 1), k2.arc_sort(lg))))
    torch.save(hlg.as_dict(), out)
    return {"seconds": time.perf_counter() - start, "states": hlg.shape[0], "arcs": hlg.num_arcs}


def k2_decode(graph: str, lang: str, emissions: str, beam: str, lattice_beam: str) -> dict:
    """intersect_dense_pruned and shortest_path, on batches of utterances of like length."""
    import k2
    import torch

    hlg, words = k2.create_fsa_vec([k2.Fsa.from_dict(torch.load(graph))]), SymbolTable.read(f"{lang}/words.txt")
    utterances = sorted(np.load(emissions).items(), key=lambda item: -len(item[1]))
    batches, text = [], {}
    for first in range(0, len(utterances), 20):
        names, arrays = zip(*utterances[first : first + 20], strict=True)
        scores = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(a).float() / LM_WEIGHT for a in arrays], True)
        batches.append((names, scores, torch.tensor([[i, 0, len(a)] for i, a in enumerate(arrays)], dtype=torch.int32)))

    def decode() -> None:
        for names, scores, segments in batches:
            beams = float(beam) / LM_WEIGHT, float(lattice_beam) / LM_WEIGHT
            lattice = k2.intersect_dense_pruned(hlg, k2.DenseFsaVec(scores, segments), *beams, 30, MAX_ACTIVE)
            best = k2.shortest_path(lattice, use_double_scores=True)
            for index, name in enumerate(names):
                text[name] = [words[label] for label in best[index].aux_labels.values.tolist() if label > 0]

    return {"seconds": best_time(decode, 2), "text": text}


def ours(graph: str, emissions: str, settings: str) -> dict:
    """The search alone, like the peers'. With lattices it also builds each one."""
    from asr_fst.search.load import load_graph
    from asr_fst.search.search import Search
    from asr_fst.search.settings import SearchSettings

    search = Search(load_graph(graph), SearchSettings(**json.loads(settings)))
    utterances, text = {name: array.astype(np.float32) for name, array in np.load(emissions).items()}, {}

    def decode() -> None:
        for name, array in utterances.items():
            text[name] = search.decode(array).words
            if search.settings.lattices:
                search.lattice()

    return {"seconds": best_time(decode), "text": text}


def kaldi_decoder(graph: str, emissions: str, words: str, weight: str, beam: str) -> dict:
    """PyPI's kaldi-decoder, from the file of emissions to words, as icefall's scripts call it."""
    import kaldi_decoder as kaldi
    import kaldifst

    hlg, scale, text = kaldifst.StdConstFst.read(graph), 1 / float(weight), {}
    names = {int(index): word for word, index in map(str.split, Path(words).read_text().splitlines())}
    decoder = kaldi.FasterDecoder(hlg, kaldi.FasterDecoderOptions(float(beam) * scale, 10_000, min_active=0))

    def decode() -> None:
        for name, array in np.load(emissions).items():
            decoder.decode(kaldi.DecodableCtc(array.astype(np.float32) * scale))
            text[name] = [names[label] for label in kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[2]]

    return {"seconds": best_time(decode), "text": text}


def our_rescoring(decoded: str, lm: str, weights: str) -> dict:
    """Loading the LM and the lattices, rescoring, and the transcripts under each weight."""
    from asr_fst.lattice.rescore_dir import Rescoring

    pairs, texts = [(weight, 0.0) for weight in json.loads(weights)], []

    def rescore() -> None:
        rescoring = Rescoring(decoded, lm)
        texts[:] = rescoring.sweep(list(rescoring.archive), pairs, [None])[0]

    return {"seconds": best_time(rescore), "text": texts[0]}


def plain_transformers(name: str, *files: str) -> dict:
    """Each file's text, one at a time: on a CPU, padded batches are no faster."""
    from pathlib import Path

    import soundfile
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    processor, model = AutoProcessor.from_pretrained(name), AutoModelForCTC.from_pretrained(name, dtype="float32")
    texts = {}
    for file in files:
        samples, rate = soundfile.read(file, dtype="float32")
        with torch.inference_mode():
            logits = model(**processor.feature_extractor(samples, sampling_rate=rate, return_tensors="pt")).logits
        texts[Path(file).stem] = processor.batch_decode(logits.argmax(2))[0].replace("<pad>", "")
    return texts


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
