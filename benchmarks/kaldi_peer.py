"""Kaldi's and OpenFst's programs on the bench set. They must be on PATH.

Kaldi scales the acoustics where we weight the LM, so it runs at acoustic scale 1 / weight, with beams to match.
"""

import argparse
import re
import struct
from pathlib import Path

import numpy as np
from harness import ASR_FST, Run, bench_g, bench_lang, convert, run

LM_WEIGHT = 0.5
MAX_ACTIVE = 10_000
MIN_ACTIVE = 20  # the default of decode-faster; latgen-faster's, 200, is several times slower


def _folder(args: argparse.Namespace) -> Path:
    (folder := args.work / "kaldi").mkdir(parents=True, exist_ok=True)
    return folder


def _table(path: Path) -> dict[str, int]:
    return {symbol: int(index) for symbol, index in map(str.split, path.read_text().splitlines())}


def compile_hlg(args: argparse.Namespace) -> Run:
    """Compose, determinize and minimise LG, then compose it with the CTC topology, as icefall does."""
    folder, lang, columns = _folder(args), bench_lang(args), range(len(_table(args.data / "tokens.txt")))
    convert(lang / "L_disambig.pt", folder / "L.fst")
    arcs = [f"{last} {token} {token + 1} {token * (token != last)}\n" for last in columns for token in columns]
    (folder / "H.txt").write_text("".join([*arcs, *(f"{state}\n" for state in columns)]))
    (folder / "marks").write_text("".join(f"{i}\n" for s, i in _table(lang / "tokens.txt").items() if s[0] == "#"))
    run("fstcompile", folder / "H.txt", folder / "H.fst")
    steps = [
        ("fsttablecompose", folder / "L.fst", bench_g(args), folder / "1.fst"),
        ("fstdeterminizestar", folder / "1.fst", folder / "2.fst"),
        ("fstminimizeencoded", folder / "2.fst", folder / "1.fst"),
        ("fstrmsymbols", folder / "marks", folder / "1.fst", folder / "2.fst"),
        ("fstarcsort", "--sort_type=olabel", folder / "H.fst", folder / "1.fst"),
        ("fsttablecompose", folder / "1.fst", folder / "2.fst", folder / "HLG.fst"),
    ]
    runs = [run(*step) for step in steps]
    return Run(sum(each.seconds for each in runs), max(each.megabytes for each in runs), "")


def hlg(args: argparse.Namespace) -> Path:
    if not (path := _folder(args) / "HLG.fst").exists():
        compile_hlg(args)
    return path


def on_our_graph(graph: Path, emissions: Path, work: Path) -> argparse.Namespace:
    """Arguments for `decode` under which Kaldi searches one of our graphs, as `export-fst` writes it."""
    args = argparse.Namespace(data=emissions.parent, work=work)
    if not (work / "lang").exists():
        run(*ASR_FST, "export-fst", graph, work / "lang")
        (work / "lang" / "HLG.fst").rename(_folder(args) / "HLG.fst")
    return args


def graph_size(path: Path) -> tuple[int, int]:
    info = run("fstinfo", "--test_properties=false", "--info_type=long", path).output
    states, arcs = (int(re.findall(rf"# of {what} +(\d+)", info)[0]) for what in ("states", "arcs"))
    return states, arcs


def inputs(args: argparse.Namespace, name: str) -> tuple[Path, Path, str]:
    """A transition model with one transition for each column, the graph in its fastest form, and the emissions."""
    folder = _folder(args)
    model, graph, ark = folder / "model", folder / "HLG.const.fst", folder / f"{name}.ark"
    if not graph.exists():
        columns = next(iter(np.load(args.data / f"{name}.npz").values())).shape[1]
        phones = " ".join(str(column + 1) for column in range(columns))
        states = "<State> 0 <PdfClass> 0 <Transition> 1 1.0 </State> <State> 1 </State>"
        entry = f"<TopologyEntry> <ForPhones> {phones} </ForPhones> {states} </TopologyEntry>"
        (folder / "topo").write_text(f"<Topology> {entry} </Topology>\n")
        run("gmm-init-mono", folder / "topo", 1, folder / "gmm", folder / "tree")
        run("copy-transition-model", folder / "gmm", model)
        run("fstconvert", "--fst_type=const", hlg(args), graph)
    if not ark.exists():
        with ark.open("wb") as file:
            for key, matrix in np.load(args.data / f"{name}.npz").items():
                shape = struct.pack("<bibi", 4, matrix.shape[0], 4, matrix.shape[1])
                file.write(key.encode() + b" \0BFM " + shape + matrix.astype("<f4").tobytes())
    return model, graph, f"ark:{ark}"


def _transcripts(args: argparse.Namespace) -> dict[str, list[str]]:
    words = {str(index): word for word, index in _table(bench_lang(args) / "words.txt").items()}
    lines = map(str.split, (_folder(args) / "words.ark").read_text().splitlines())
    return {name: [words[label] for label in labels] for name, *labels in lines}


def _search_options(beam: float, min_active: int = MIN_ACTIVE) -> list[str]:
    return [
        f"--acoustic-scale={1 / LM_WEIGHT}",
        f"--beam={beam / LM_WEIGHT}",
        f"--max-active={MAX_ACTIVE}",
        f"--min-active={min_active}",
        "--allow-partial",
    ]


def decode(
    args: argparse.Namespace,
    name: str,
    beam: float,
    lattice_beam: float = 0,
    repeats: int = 3,
    min_active: int = MIN_ACTIVE,
) -> tuple[Run, dict[str, list[str]]]:
    """One-best, or raw lattices. The time is Kaldi's own, which leaves out loading the graph."""
    folder, words = _folder(args), f"ark,t:{_folder(args) / 'words.ark'}"
    command = ["decode-faster-mapped", *_search_options(beam, min_active), *inputs(args, name), words]
    if lattice_beam:
        lattices = f"--lattice-beam={lattice_beam / LM_WEIGHT}", "--determinize-lattice=false"
        command = ["latgen-faster-mapped", *lattices, *command[1:-1], f"ark:{folder / 'raw.ark'}", words]
    runs = [run(*command) for _ in range(repeats)]
    seconds = [float(re.findall(r"Time taken\D*([\d.]+)s", each.output)[0]) for each in runs]
    return Run(min(seconds), runs[0].megabytes, ""), _transcripts(args)


def rescore(args: argparse.Namespace, name: str, arpa: Path) -> tuple[Run, dict[str, list[str]]]:
    """Kaldi's usual three steps on determinized lattices, loading included. Converting the LMs is not timed."""
    folder, words = _folder(args), _table(bench_lang(args) / "words.txt")
    old, new, lattices = folder / "G.fst", folder / f"{arpa.stem}.carpa", folder / f"{name}.lattices"
    if not new.exists():
        with arpa.open() as source, (folder / "ints.arpa").open("w") as target:
            for line in source:
                fields = line.rstrip("\n").split("\t")
                fields[1:2] = [" ".join(str(words[word]) for word in field.split()) for field in fields[1:2]]
                target.write("\t".join(fields) + "\n")
        marks = (
            f"--{option}-symbol={words[word]}" for option, word in (("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>"))
        )
        run("arpa-to-const-arpa", *marks, folder / "ints.arpa", new)
        run("fstproject", "--project_type=output", bench_g(args), folder / "1.fst")
        run("fstarcsort", folder / "1.fst", old)
    if not lattices.exists():
        options = *_search_options(20), f"--lattice-beam={8 / LM_WEIGHT}", "--phone-determinize=false"
        run("latgen-faster-mapped", *options, *inputs(args, name), f"ark:{lattices}")
    first, second = f"ark:{folder / '1.ark'}", f"ark:{folder / '2.ark'}"
    steps = [
        ("lattice-lmrescore", "--lm-scale=-1", f"ark:{lattices}", old, first),
        ("lattice-lmrescore-const-arpa", first, new, second),
        ("lattice-best-path", f"--acoustic-scale={1 / LM_WEIGHT}", second, f"ark,t:{folder / 'words.ark'}"),
    ]
    runs = [run(*step, repeats=3) for step in steps]
    return Run(sum(each.seconds for each in runs), max(each.megabytes for each in runs), ""), _transcripts(args)
