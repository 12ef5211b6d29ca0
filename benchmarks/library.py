"""compose, determinize and shortest_path, beside k2's, on the bench graphs.

Both sides get the same graphs, already in memory, and give connected results. k2 always builds arc maps,
so ours are timed with them too.
"""

import json
import sys
from pathlib import Path

import numpy as np
from harness import bench_g, bench_graph, bench_lang, best_time, options, run, table

import asr_fst as af

UTTERANCES = 100


def make_inputs(args, folder):
    """L, G, their composition, and frame-level lattices, since k2's shortest_path needs graphs without cycles."""
    from asr_fst.graph.export import column_graph
    from asr_fst.graph.graph import Graph
    from asr_fst.jobs.outputs import whole_dir

    lexicon = af.arc_sort(af.read_k2(bench_lang(args) / "L_disambig.pt"), "olabel")
    grammar = af.arc_sort(af.project(af.read_openfst(bench_g(args))))
    hlg, emissions = column_graph(Graph.load(bench_graph(args)), lm_weight=0.5), np.load(args.data / "test-other.npz")
    with whole_dir(folder, "LG.fst") as new:
        for name, fst in (("L", lexicon), ("G", grammar), ("LG", af.compose(lexicon, grammar))):
            af.write_openfst(fst, new / f"{name}.fst")
        for name in sorted(emissions)[:UTTERANCES]:
            lattice = af.intersect_dense(hlg, emissions[name], search_beam=20, output_beam=15, max_active_states=3000)
            af.write_openfst(af.top_sort(lattice), new / f"lattice-{name}.fst")


def operations(side, lexicon, grammar, composed, lattices):
    """For each operation, a call, and a summary of its result that both sides must share."""
    if side != "k2":
        maps = side == "maps"

        def first(result):
            return result[0] if maps else result

        return {
            "compose": lambda: first(af.compose(lexicon, grammar, return_map=maps)).num_states,
            "determinize": lambda: first(af.determinize(composed, return_map=maps)).num_states,
            "shortest_path": lambda: [first(path) for path in af.shortest_path(lattices, return_map=maps)],
        }
    import k2

    lexicon, grammar, composed = (k2.arc_sort(af.to_k2(fst)) for fst in (lexicon, grammar, composed))
    batch = af.to_k2([lattice for lattice in lattices if lattice.num_states], acceptor=False)
    return {
        "compose": lambda: k2.connect(k2.compose(lexicon, grammar)).shape[0] - 1,
        "determinize": lambda: k2.determinize(composed).shape[0] - 1,
        "shortest_path": lambda: k2.shortest_path(k2.Fsa(batch.arcs, batch.aux_labels), True),  # no cached scores
    }


def measure(side, folder):
    """Prints the seconds and the result of each operation: its states, or the cost of all best paths."""
    graphs = [af.read_openfst(folder / f"{name}.fst") for name in ("L", "G", "LG")]
    lattices = [af.read_openfst(path) for path in sorted(folder.glob("lattice-*.fst"))]
    tiny, rows = af.linear_fst([1]), {}
    af.determinize(af.compose(tiny, af.union(tiny, af.linear_fst([1, 2]))))  # loads the kernels
    for name, call in operations(side, *graphs, lattices).items():
        results = []
        repeats = 5 if name == "shortest_path" else 1 if side == "k2" else 2
        seconds = best_time(lambda call=call, results=results: results.append(call()), repeats)
        result = results[-1]
        if name == "shortest_path":
            scores = af.total_score(af.from_k2(result) if side == "k2" else result)
            result = round(-scores[np.isfinite(scores)].sum())
        rows[name] = seconds, result
    print(json.dumps(rows))


def main():
    args = options(__doc__).parse_args()
    folder = args.work / "library"
    if not folder.exists():
        make_inputs(args, folder)
    ours, maps = (run(sys.executable, __file__, "--side", side, folder).result for side in ("plain", "maps"))
    theirs = run(args.peer_python, __file__, "--side", "k2", folder).result
    header = ["Operation", "k2, s", "Ours, s", "Ratio", "With arc maps, s", "Ratio", "States or cost: k2 / ours"]
    rows = [
        [name, seconds, ours[name][0], seconds / ours[name][0], maps[name][0], seconds / maps[name][0]]
        + [f"{result:,} / {ours[name][1]:,}"]
        for name, (seconds, result) in theirs.items()
    ]
    table(f"L with G, their composition, and {UTTERANCES} lattices (target: 2x)", header, rows)


if __name__ == "__main__":
    measure(sys.argv[2], Path(sys.argv[3])) if sys.argv[1:2] == ["--side"] else main()
