import math

import pytest
import torch
from peers import need_k2

from asr_fst.lang.lang import Lang

need_k2()


def test_k2_reads_and_composes_l(cli, tmp_path):
    import k2

    (tmp_path / "lexicon").write_text("SEE s i\nSEA 0.5 s i\nSEAT s i t\n")
    cli("prepare-lang", "--lexicon", tmp_path / "lexicon", "--sil-prob", 0.25, tmp_path / "lang")
    lang = Lang.load(tmp_path / "lang")
    sentence = k2.linear_fsa([lang.words.ids[word] for word in ("SEA", "SEAT")])
    for name, tokens in (("L.pt", "s i s i t"), ("L_disambig.pt", "s i #2 s i t")):
        fsa = k2.Fsa.from_dict(torch.load(tmp_path / "lang" / name))
        graph = k2.top_sort(k2.connect(k2.compose(k2.arc_sort(fsa), sentence)))
        best = k2.shortest_path(k2.create_fsa_vec([graph]), use_double_scores=True)
        assert " ".join(lang.tokens[label] for label in best.labels.tolist() if label > 0) == tokens
        assert best.scores.sum().item() == pytest.approx(math.log(0.5 * 0.75**3), abs=1e-5)
