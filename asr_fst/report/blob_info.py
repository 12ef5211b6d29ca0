"""What `asr-fst info` says of a blob."""

from pathlib import Path

from asr_fst.blob.container import VERSION, Container
from asr_fst.blob.read import blob_graph, read_notes
from asr_fst.blob.sizes import Sizes, graph_sizes, section_bits, unpacked_bytes
from asr_fst.report.facts import Facts, graph_facts, size_text
from asr_fst.report.traffic import bytes_a_frame, random_frames
from asr_fst.search.emissions import Emissions
from asr_fst.search.settings import SearchSettings

_HOLDS = {"plain": "the whole graph", "static": "LG or CLG, and the topology", "factored": "L, G and the topology"}
_FIELDS = {"ilabel": "input label", "olabel": "output label", "dst": "next state"}
_PARTS = {
    "graph": ("graph.",),
    "speller": ("speller.",),
    "lexicon": ("lexicon.", "targets."),
    "symbols": ("names.", "outputs."),
    "topology and transitions": ("shape.", "transitions.", "hmms."),
}


def _arc_bits(sizes: Sizes) -> Facts:
    bits = {_FIELDS.get(name, name): value for name, value in sizes.bits.items()} | {"in all": sum(sizes.bits.values())}
    return {name: round(value / max(sizes.arcs, 1), 2) for name, value in bits.items()}


def _savings(blob: Container, sizes: Sizes, plain: int | None) -> Facts:
    saved = {rule: bits // 8 for rule, bits in sizes.saved_bits.items()}
    if plain and blob.layout != "plain":
        stored = unpacked_bytes(sizes.states, sizes.arcs) + section_bits(blob, "lexicon.", "targets.", "speller.") // 8
        saved = {"composing during the search": plain - stored} | saved
    return dict(saved)


def blob_facts(path: Path, emissions: Path | None, settings: SearchSettings) -> Facts:
    blob = Container.open(path)
    graph, notes, sizes = blob_graph(blob), read_notes(blob), graph_sizes(blob)
    facts: Facts = {"kind": f"blob, format version {VERSION}", "layout": f"{blob.layout}: {_HOLDS[blob.layout]}"}
    facts |= {"size": size_text(len(blob.data))}
    plain = (
        unpacked_bytes(notes["hlg_states"], notes["hlg_arcs"]) if notes["hlg_states"] and notes["hlg_arcs"] else None
    )
    if plain:
        facts["plain graph"] = f"{size_text(plain)} as an OpenFst file, {plain / len(blob.data):.1f} times this"
    facts |= graph_facts(graph) | {"packed states": sizes.states, "packed arcs": sizes.arcs}
    facts["distinct costs"] = blob.sections["graph.costs"].size
    facts["bytes"] = {part: bits // 8 for part, names in _PARTS.items() if (bits := section_bits(blob, *names))}
    facts |= {"bits an arc": _arc_bits(sizes), "bytes saved by": _savings(blob, sizes, plain)}
    utterances = Emissions(emissions).values() if emissions else [random_frames(graph.num_columns)]
    own, unpacked = bytes_a_frame(graph, utterances, settings)
    measured = f"{emissions or 'random frames (--emissions gives real ones)'}, at beam {settings.beam:g}"
    return facts | {"bytes fetched a frame": {"this blob": round(own), "plain graph": round(unpacked), "on": measured}}
