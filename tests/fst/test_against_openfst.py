"""Operations on graphs with cycles, against OpenFst's programs."""

import pytest
from peers import program
from random_graphs import is_deterministic, language, random_fst

import asr_fst as af

SEEDS = range(8)
# Every input of up to four labels.
SHORT = af.from_text("".join(f"{s} {s + 1} {label}\n" for s in range(4) for label in (1, 2, 3)) + "0\n1\n2\n3\n4")


@pytest.fixture
def openfst(need, tmp_path):
    def run(name, *graphs, options=()):
        files = [tmp_path / f"{index}.fst" for index in range(len(graphs))]
        for graph, file in zip(graphs, files, strict=True):
            af.write_openfst(graph, file)
        program(need, name, *options, *files, tmp_path / "out.fst")
        return af.read_openfst(tmp_path / "out.fst")

    return run


def short_language(fst):
    """The best cost of each short sequence, on either side."""
    sides = (af.remove_epsilon(af.project(fst, side)) for side in ("input", "output"))
    return {
        (side, sequence): cost
        for side, acceptor in enumerate(sides)
        for (sequence, _), cost in language(af.determinize(af.compose(SHORT, acceptor))).items()
    }


@pytest.mark.parametrize(
    ("name", "ours", "arity"),
    [
        ("fstconnect", af.connect, 1),
        ("fstinvert", af.invert, 1),
        ("fstproject", af.project, 1),
        ("fstclosure", af.closure, 1),
        ("fstrmepsilon", af.remove_epsilon, 1),
        ("fstshortestpath", af.shortest_path, 1),
        ("fstunion", af.union, 2),
        ("fstconcat", af.concat, 2),
        ("fstcompose", af.compose, 2),
    ],
)
def test_the_same_weighted_language(openfst, name, ours, arity):
    for seed in SEEDS:
        graphs = [af.arc_sort(random_fst(seed + 100 * n, cyclic=True, arcs=16, labels=2)) for n in range(arity)]
        mine, theirs = ours(*graphs), openfst(name, *graphs)
        assert short_language(mine) == pytest.approx(short_language(theirs), abs=1e-3)
        if name in ("fstconnect", "fstcompose"):  # each path once
            assert af.total_score(mine) == pytest.approx(af.total_score(theirs), abs=1e-4)


def test_pruning_and_nbest(openfst):
    for seed in SEEDS:
        fst = random_fst(seed, acceptor=True, cyclic=True, epsilons=False, arcs=16)
        assert af.prune(fst, 3.0).num_arcs == openfst("fstprune", fst, options=["--weight=3"]).num_arcs
        theirs = sorted(language(openfst("fstshortestpath", fst, options=["--nshortest=4", "--unique"])).values())
        assert [-af.total_score(path) for path in af.nbest(fst, 4)] == pytest.approx(theirs, abs=1e-3)


def test_distances_in_the_log_semiring(need, tmp_path):
    for seed in SEEDS:
        fst = random_fst(seed, cyclic=True)
        af.write_openfst(fst, tmp_path / "text", "text")
        program(need, "fstcompile", "--arc_type=log", tmp_path / "text", tmp_path / "log.fst")
        first = program(need, "fstshortestdistance", "--reverse", "--delta=1e-8", tmp_path / "log.fst").stdout.split()
        assert -af.total_score(af.read_openfst(tmp_path / "log.fst")) == pytest.approx(
            float(first[1] if first else "inf"), abs=1e-3
        )


@pytest.mark.parametrize("traced", [False, True])
def test_determinizing_and_minimizing_a_lexicon_with_a_grammar(openfst, traced):
    lexicon = af.from_text("0 1 1 1\n1 2 2 0\n2 0 3 0\n0 3 1 2 0.5\n3 4 2 0\n4 0 1 0\n0 5 2 3\n5 0 2 0\n0")
    for seed in SEEDS:
        grammar = af.connect(random_fst(seed, acceptor=True, cyclic=True, epsilons=False))
        kept = sorted(
            {(s, label): arc for arc, (s, label) in enumerate(zip(grammar.src, grammar.ilabel, strict=True))}.values()
        )
        labels = grammar.ilabel[kept]
        grammar = af.Fst.from_arcs(
            grammar.src[kept], grammar.dst[kept], labels, labels, grammar.cost[kept], grammar.final
        )
        lg = af.compose(lexicon, grammar)
        mine, theirs = (
            af.determinize(lg, return_map=True)[0] if traced else af.determinize(lg),
            openfst("fstdeterminize", lg),
        )
        assert is_deterministic(mine) and mine.num_states == theirs.num_states
        assert short_language(mine) == pytest.approx(short_language(theirs), abs=1e-2)
        acceptor = af.project(af.arc_sort(mine))
        smallest = af.minimize(acceptor)
        assert short_language(smallest) == pytest.approx(short_language(acceptor), abs=1e-2)
        assert smallest.num_states <= openfst("fstminimize", acceptor).num_states
