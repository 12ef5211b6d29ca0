"""The Python reader refuses a damaged blob, or else searches it safely."""

import zlib

import numpy as np
import pytest

from asr_fst.blob.container import Container
from asr_fst.blob.read import load_blob
from asr_fst.errors import InputError
from asr_fst.search.search import Search
from asr_fst.search.settings import SearchSettings


def damaged(blob, rng):
    """A few bytes changed, in sections picked at random, under a checksum that is right."""
    data, sections = blob.data.copy(), [column for column in blob.sections.values() if column.size]
    spans = [(16, sections[0].start // 8), *((c.start // 8, (c.start + c.size * c.width + 7) // 8) for c in sections)]
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(*spans[rng.integers(len(spans))])
        data[at] = rng.choice([data[at] ^ 1 << rng.integers(8), rng.integers(256), 0, 255], p=[0.6, 0.2, 0.1, 0.1])
    return data[:12].tobytes() + zlib.crc32(data[16:]).to_bytes(4, "little") + data[16:].tobytes()


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize(
    "name, layout",
    [("foreign", "plain"), ("ctc", "plain"), ("chain", "static"), ("hmm2", "factored"), ("open", "factored")],
)
def test_fuzzed_blobs(example, noise, tmp_path, name, layout, rounds=300):
    blob, rng, searched = Container.open(example(name)[1] / f"{layout}.wfst"), np.random.default_rng(0), 0
    for index in range(rounds):
        (path := tmp_path / f"{index}.wfst").write_bytes(damaged(blob, rng))
        try:
            graph = load_blob(path)
        except InputError as error:
            assert str(path) in str(error)
        else:
            if graph.num_columns < 1000:
                frames, settings = noise(graph, 2, 20)[1], SearchSettings(max_active=50)
                best, stream = Search(graph, settings).decode(frames), Search(graph, settings)
                assert best.starts == sorted(best.starts) and not np.isnan(best.cost)
                assert all(0 <= s < e <= len(frames) + 1 for s, e in zip(best.starts, best.ends, strict=True))
                for frame in frames:
                    stream.step(frame[None])
                assert stream.end() == best
                searched += 1
        path.unlink()
    assert 0.05 * rounds < searched < 0.95 * rounds


def test_a_blob_cut_anywhere_is_refused(example, tmp_path):
    data = (example("ctc")[1] / "static.wfst").read_bytes()
    for size in range(0, len(data), 7):
        (tmp_path / "cut.wfst").write_bytes(data[:size])
        with pytest.raises(InputError, match="cut short" if size >= 8 else "not a blob"):
            load_blob(tmp_path / "cut.wfst")
