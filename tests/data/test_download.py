import hashlib
import http.server
import io
import os
import re
import runpy
import shutil
import tarfile
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
from sounds import saved, sweep, written

from asr_fst.data import download, librispeech
from asr_fst.data.archives import unpack
from asr_fst.data.datadir import DataDir
from asr_fst.data.download import download_archive, fetch
from asr_fst.errors import InputError
from asr_fst.recipe.recipes import root

ONE, TWO = (np.random.default_rng(seed).bytes(100_000) for seed in (1, 2))
FOLDER = Path("download")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if (content := site.files.get(self.path)) is None:
            return self.send_error(404)
        tag, asked = f'"{zlib.crc32(content)}"', re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        is_part = asked and "Range" in site.knows
        if "If-Range" in site.knows and self.headers.get("If-Range", tag) != tag:
            is_part = False
        if (start := int(asked[1]) if is_part else 0) >= len(content):
            return self.send_error(416)
        self.send_response(206 if is_part else 200)
        self.send_header("Content-Length", len(content) - start)
        if is_part:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if "ETag" in site.knows:
            self.send_header("ETag", tag)
        self.end_headers()
        site.starts.append(start)
        self.wfile.write(content[start : site.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server of `files`, which stops at byte `cut`, and notes where each answer `starts`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.cut = {"/a/lm.arpa.gz": ONE, "/b/lm.arpa.gz": TWO}, [], None
        server.knows, server.url = {"Range", "If-Range", "ETag"}, f"http://127.0.0.1:{server.server_port}"
        server.one, server.two = (f"{server.url}{path}" for path in server.files)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def md5(content):
    return f"#md5={hashlib.md5(content).hexdigest()}"


def tar_of(*members, mode="w:gz"):
    """A member is a name and its content, or a name, a type and what it links to."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as tar:
        for name, *rest in members:
            member = tarfile.TarInfo(name)
            if len(rest) == 2:
                member.type, member.linkname = rest
            else:
                member.size = len(rest[0])
            tar.addfile(member, io.BytesIO(rest[0]) if member.size else None)
    return file.getvalue()


def test_urls_with_one_base_name_are_each_fetched_once(site):
    site.files["/a/lm.arpa.gz?v=2"] = site.files["/%C3%A9%20b/lm.arpa.gz"] = b"third"
    urls = [site.one, site.two, f"{site.one}?v=2", f"{site.url}/é b/lm.arpa.gz"]
    paths = [fetch(url, FOLDER) for url in urls * 2]
    assert [path.read_bytes() for path in paths] == [ONE, TWO, b"third", b"third"] * 2 and len(site.starts) == 4
    assert set(FOLDER.iterdir()) == set(paths) and all(path.name.endswith("lm.arpa.gz") for path in paths)


@pytest.mark.parametrize("later", [ONE, TWO, TWO[:100]], ids=["same", "changed", "shrunk"])
@pytest.mark.parametrize("knows", ["Range If-Range ETag", "Range ETag", "Range", "ETag"])
def test_a_cut_download_goes_on_if_it_safely_can(site, knows, later):
    site.cut, site.knows = 60_000, set(knows.split())
    with pytest.raises(InputError, match="closed after 60,000 of 100,000 bytes.*again to go on"):
        fetch(site.one, FOLDER)
    assert not list(FOLDER.glob("[!.]*"))
    site.cut, site.files["/a/lm.arpa.gz"] = None, later
    assert fetch(site.one, FOLDER).read_bytes() == later
    assert site.starts[-1] == (59_999 if later == ONE and {"Range", "ETag"} <= site.knows else 0)


def test_checksums(site):
    assert fetch(f"{site.one}#sha256={hashlib.sha256(ONE).hexdigest()}", FOLDER).read_bytes() == ONE
    for ending, message in [(md5(TWO), "does not have that checksum"), ("#md5=12", "not such a checksum")]:
        with pytest.raises(InputError, match=message):
            fetch(site.one + ending, Path("other"))
    assert not list(Path("other").iterdir())


@pytest.mark.parametrize(("present", "starts"), [(ONE, []), (ONE[:500], [0]), (TWO, [0])], ids=range(3))
def test_a_file_under_its_base_name_is_judged_by_the_checksum(site, present, starts):
    plain = saved("download/lm.arpa.gz", present)
    assert fetch(site.one + md5(ONE), FOLDER).read_bytes() == ONE
    assert site.starts == starts and plain.read_bytes() == present


def test_a_file_under_its_base_name_is_judged_by_the_server(site, monkeypatch):
    plain = saved("download/lm.arpa.gz", ONE)
    assert fetch(site.two, FOLDER).read_bytes() == TWO
    monkeypatch.setattr(download, "_SMALL", 10_000)
    site.files["/c/lm.arpa.gz"] = ONE + b"x"
    assert fetch(site.one, FOLDER).samefile(plain)
    assert fetch(f"{site.url}/c/lm.arpa.gz", FOLDER).read_bytes() == ONE + b"x"
    with pytest.raises(InputError, match="If download/lm.arpa.gz came from there, rename it to") as error:
        fetch(f"{site.url}/absent/lm.arpa.gz", FOLDER)
    plain.rename(str(error.value).split()[-1])
    assert fetch(f"{site.url}/absent/lm.arpa.gz", FOLDER).read_bytes() == ONE


def test_an_archive_unpacked_under_its_base_name(site):
    site.files = {"/a/c.tgz": tar_of(("f", b"one")), "/b/c.tgz": tar_of(("f", b"two"))}
    earlier = saved("download/c.tgz.unpacked/f", b"one")
    with pytest.raises(InputError, match="nothing says where this came from"):
        download_archive(f"{site.url}/a/c.tgz", FOLDER)
    saved("download/c.tgz", site.files["/a/c.tgz"])
    assert (download_archive(f"{site.url}/a/c.tgz", FOLDER) / "f").samefile(earlier)
    assert (download_archive(f"{site.url}/b/c.tgz", FOLDER) / "f").read_bytes() == b"two"


def test_copy_file_replaces_only_its_own_output(site, cli):
    saved("mine", b"notes")
    assert "is not a copy that asr-fst wrote" in cli("copy-file", site.one, "mine", fails=True)
    assert "could not download" in cli("copy-file", f"{site.url}/absent", "out", fails=True)
    cli("copy-file", site.one, "out")
    site.cut = 500
    cli("copy-file", site.two, "out", fails=True)
    assert Path("out").read_bytes() == ONE and Path("mine").read_bytes() == b"notes"
    site.cut = None
    cli("copy-file", site.two, "out")
    assert Path("out").read_bytes() == TWO and site.starts == [0, 0, 499]


def test_unpacking_needs_no_filter(tmp_path, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    monkeypatch.delattr(tarfile.TarFile, "extract")
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    members = [(".", tarfile.DIRTYPE, ""), ("./a/f", b"x"), ("b/soft", tarfile.SYMTYPE, "../a/f")]
    members += [("hard", tarfile.LNKTYPE, "./a/f"), (f"{tmp_path}/absolute", b"x")]
    unpack(saved(tmp_path / "c.tgz", tar_of(*members)), tmp_path / "out")
    assert all((tmp_path / f"out/{name}").read_bytes() == b"x" for name in ("b/soft", "hard", f"{tmp_path}/absolute"))
    assert sorted(os.listdir(tmp_path)) == ["c.tgz", "out"]


def test_archives_cannot_leave_their_folder(tmp_path):
    """`unpack` works two folders below the one that holds `victim`."""
    victim, soft, hard = saved(tmp_path / "victim", b"mine"), tarfile.SYMTYPE, tarfile.LNKTYPE
    for members in [
        [("../../victim", b"x")],
        [("a/../../../victim", b"x")],
        [("link", soft, str(tmp_path)), ("link/victim", b"x")],
        [("link", soft, "../../victim"), ("link", b"x")],
        [("link", soft, str(victim))],
        [("link", soft, "../new/x")],
        [("far", soft, "here/.."), ("here", soft, ".")],
        [("link", soft, "."), ("link/inner", soft, "../victim")],
        [("link", hard, "../../victim"), ("link", b"x")],
        [("link", hard, str(victim)), ("link", b"x")],
        [("device", tarfile.CHRTYPE, "")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ]:
        with pytest.raises(InputError, match="c.tgz: this cannot be unpacked"):
            unpack(saved(tmp_path / "c.tgz", tar_of(*members)), tmp_path / "out")
        assert sorted(os.listdir(tmp_path)) == ["c.tgz", "victim"] and victim.read_bytes() == b"mine"


def test_damaged_archives(tmp_path):
    packed, plain = tar_of(("a", ONE)), tar_of(("a", b"x"), ("b", b"y"), mode="w")
    for content in (
        b"<html>",
        packed[:50_000],
        packed[:50_000] + b"x" + packed[50_001:],
        plain.replace(b"b\0", b"c\0"),
    ):
        with pytest.raises(InputError, match="cannot be unpacked"):
            unpack(saved(tmp_path / "c.tgz", content), tmp_path / "out")
    assert os.listdir(tmp_path) == ["c.tgz"]


def test_librispeech_is_fetched_unless_lhotse_did(site, cli, monkeypatch):
    monkeypatch.setattr(librispeech, "OPENSLR", site.url)
    for part in ("train-clean-5", "dev-clean-2"):
        members = [("LibriSpeech/LICENSE.TXT", b"x")]
        for n in range(1, 5):
            members.append((f"LibriSpeech/{part}/{n}/1/{n}-1-0.flac", written(sweep(0.1), "FLAC")))
            members.append((f"LibriSpeech/{part}/{n}/1/{n}-1.trans.txt", f"{n}-1-0 WORD".encode()))
        site.files[f"/31/{part}.tar.gz"] = content = tar_of(*members)
        monkeypatch.setitem(librispeech.ARCHIVES, part, librispeech.ARCHIVES[part].split("#")[0] + md5(content))
    unpack(saved("by-lhotse.tgz", content), FOLDER)
    command = ("prepare-corpus", "data", "--script", root() / "egs/mini_librispeech/prepare.py")
    assert "dev-clean-2: this may be only partly unpacked" in cli(*command, fails=True)
    Path("download/LibriSpeech/dev-clean-2/.completed").touch()
    assert "test: 4 utterances" in cli(*command) and len(DataDir.load("data/train")) == 3 and site.starts == [0]


def test_aishell_with_an_archive_for_each_speaker(site, cli):
    members = [("data_aishell/transcript/aishell_transcript_v0.8.txt", "u0 明天 ｔ\nu1 好\nu2 路\n".encode())]
    for n, name in enumerate(("train", "dev", "test")):
        audio = [(f"{name}/S{n}/{utterance}.wav", written(sweep(0.1))) for utterance in (f"u{n}", f"untranscribed{n}")]
        members.append((f"data_aishell/wav/S{n}.tar.gz", tar_of(*audio)))
    site.files["/aishell.tgz"] = tar_of(*members)
    unpack(saved("aishell.tgz", site.files["/aishell.tgz"]), Path("mine"))
    unpack(Path("mine/data_aishell/wav/S1.tar.gz"), Path("one"))
    shutil.move("one/dev", "mine/data_aishell/wav")
    before, script = sorted(Path("mine").rglob("*")), root() / "egs/aishell/prepare.py"
    for source in ("--corpus mine", "--corpus mine/data_aishell", f"--url {site.url}/aishell.tgz"):
        cli("prepare-corpus", "data", "--script", script, *source.split())
        assert (
            Path("data/train/text").read_text() == "u0 明 天 T\n" and Path("data/dev/utt2spk").read_text() == "u1 S1\n"
        )
        cli("validate-data-dir", "data/test", "--read-audio")
    assert sorted(Path("mine").rglob("*")) == before
    recipe = runpy.run_path(str(script))["download"]
    recipe.__globals__["URL"] = f"{site.url}/absent"
    assert recipe(saved("w/aishell/data_aishell/.completed", b"").parents[2]) == Path("w/aishell/data_aishell")
