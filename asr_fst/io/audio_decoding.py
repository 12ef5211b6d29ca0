"""Decodes audio with FFmpeg's libraries. Of several tracks, it takes the one that a player would choose."""

import io
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

from asr_fst.errors import InputError

log = logging.getLogger(__name__)

# FFmpeg is handed an open file, and may open nothing itself. Its playlists and scripts are not among these formats.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dss,dts,eac3,flac,flv,gsm,iff,ircam,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,pvf,rm,sds,shn,sox,tta,voc,w64,wav,wv,wve"
)
_MAGIC = re.compile(rb"RIF[FX]|RF64|riff|fLaC|OggS|NIST|ID3[\2-\4]|FORM|\.snd|caff|\x1aE\xdf\xa3|\0\0\0.ftyp")
_TAG = re.compile(rb"\0*(ID3|TAG|APETAGEX)|\0?[\w ]{4}...\0", re.DOTALL)  # or a WAV chunk's name and size
_SLACK = 0.2  # seconds by which a lossy codec's times may be off
_NEW_CLOCK = 30  # seconds; a longer jump in time is not missing audio

Block = tuple[int, np.ndarray]  # a rate, and float32 samples x channels


def _open(file: Any, form: str | None = None, **options: str) -> Any:
    options |= {"protocol_whitelist": "none", "format_whitelist": form or _FORMATS}
    return av.open(file, "r", form, container_options=options)


class _Stream:
    """Bytes of which the first were read already. They end after `left`, if only tags or a little padding follow."""

    def __init__(self, head: bytes, file: Any, left: float = math.inf) -> None:
        self.head, self.file, self.left = io.BytesIO(head), file, left

    def read(self, count: int) -> bytes:
        if not self.left and self.file:
            after = self.head.read() + self.file.read(512)
            if len(after) < 512 or _TAG.match(after):
                self.file = None
            self.head, self.left = io.BytesIO(after), math.inf
        count = int(min(count, self.left))
        data = (self.head.read(count) or self.file.read1(count)) if self.file else b""
        self.left -= len(data)
        return data


def decode_file(file: Any, name: str | Path, strict: bool = False) -> Iterator[Block]:
    """All the audio, whose rate and channels may change on the way.

    What is cut short or damaged is an error if `strict`, and else is read as far as possible, with a warning.
    """
    if not file.seekable():
        return decode_stream(file, name)
    size, _ = file.seek(0, io.SEEK_END), file.seek(0)
    if not (head := file.read(1 << 18)):
        raise InputError("this cannot be read as audio (it is empty)", name)
    if blocks := _wav(head, file, name, strict, size):
        return blocks
    file.seek(0)
    suffix = ".gsm" if str(name).lower().endswith(".gsm") else ""  # Nothing else tells this format.
    return _decode(SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell, name=f"x{suffix}"), name, strict)


def decode_stream(file: Any, name: str | Path, raw: tuple[int, int] | None = None) -> Iterator[Block]:
    """The audio of a pipe, as it comes. Without a header, it is 16-bit samples with the `raw` rate and channels."""
    stream = _Stream(head := file.read(2048), file)
    if raw and not _MAGIC.match(head):
        return _raw(stream, name, False, "s16le", *raw)
    options = {"analyzeduration": "100000"} | ({"ignore_length": "1"} if b"WAVE" in head[:12] else {})
    return _wav(head, file, name, False) or _decode(stream, name, False, None, **options)


def _raw(stream: _Stream, name: str | Path, strict: bool, form: str, rate: int, channels: int) -> Iterator[Block]:
    return _decode(stream, name, strict, form, sample_rate=str(rate), ch_layout=f"{channels}C", probesize="32")


def _wav(head: bytes, file: Any, name: str | Path, strict: bool, size: float = math.inf) -> Iterator[Block] | None:
    """FFmpeg gets a WAV's header and its samples apart, since it would read 64 kB before it gave the first.

    A recorder writes the size last. If it could not, the size is 0, out of date, or near 2 or 4 GiB.
    """
    if not head.startswith((b"RIFF", b"RIFX")):
        return None
    try:
        header = SimpleNamespace(read=io.BytesIO(head + bytes(8)).read)  # An empty file, too, must give a packet.
        with _open(header, "wav", ignore_length="1", probesize="32") as container:
            start, codec = next(container.demux()).pos, container.streams[0].codec_context
            form, rate, channels = codec.name.removeprefix("pcm_"), codec.sample_rate, codec.layout.nb_channels
    except (av.FFmpegError, IndexError, AttributeError):
        return None
    if not start or start > len(head):
        return None
    is_big_endian = head.startswith(b"RIFX")
    stated = int.from_bytes(head[start - 4 : start], "big" if is_big_endian else "little")
    if stated > size and all(abs(stated - (1 << bits)) > 1 << 20 for bits in (31, 32)):
        log.warning("%s: it may be cut short: it holds %d%% of what its header says", name, 100 * size / stated)
    if not codec.name.startswith("pcm_") or form not in av.formats_available:
        return _decode(_Stream(head, file, start + stated), name, strict, "wav", ignore_length="1")
    form = form.replace("le", "be") if is_big_endian else form
    return _raw(_Stream(head[start:], file, stated), name, strict, form, rate, channels)


def _decode(file: Any, name: str | Path, strict: bool, form: str | None = None, **options: str) -> Iterator[Block]:
    seconds, due, page, failed_at, fault = 0.0, math.inf, 0, None, ""
    is_piped = isinstance(file, _Stream)
    try:
        with _open(file, form, **options) as container:
            stream, kind = container.streams.best("audio"), container.format.name
            if stream is None or stream.codec_context is None:
                raise InputError("this has no audio stream, or none that can be decoded", name)
            stream.codec_context.options = {"err_detect": "crccheck+explode"} if kind == "flac" else {}
            stated = _stated_seconds(stream, kind)
            try:
                for packet in container.demux(stream):
                    page = packet.pos or page
                    try:
                        frames = packet.decode()
                    except av.FFmpegError:
                        # A tag between joined files is no damage, and AMR has silent frames that FFmpeg refuses.
                        if not _TAG.match(bytes(packet)) and "amr" not in stream.codec_context.name:
                            failed_at = seconds
                        continue
                    for frame in frames:
                        if kind == "ogg" and frame.time is not None:  # FFmpeg drops a damaged page.
                            failed_at = seconds if _SLACK < frame.time - due < _NEW_CLOCK else failed_at
                            due = frame.time + frame.samples / frame.sample_rate
                        if failed_at:  # A stray part of a frame at either end of the file does no harm.
                            fault = fault or f"it is damaged after {failed_at:.2f} s"
                        seconds += frame.samples / frame.sample_rate
                        yield frame.sample_rate, _samples(frame)
            except av.FFmpegError:
                if kind != "ogg":
                    raise
                yield from _next_link(file, name, strict, page)
    except (av.FFmpegError, OSError) as error:
        cause = "it is damaged, or in no known format" + " that a pipe can carry" * (is_piped and not form)
        cause = cause if isinstance(error, ValueError) else str(error.strerror)
        raise InputError(f"this cannot be read as audio ({cause})", name) from None
    if seconds < stated - (1e-6 if kind == "flac" else _SLACK):
        fault = f"it is cut short or damaged: it holds {seconds:.2f} s of the {stated:.2f} s in its header"
    elif failed_at is not None and (not seconds or (kind == "flac" and not is_piped)):
        fault = f"it is damaged after {failed_at:.2f} s"
    if fault and (strict or not seconds):
        raise InputError(fault, name)
    if fault:
        log.warning("%s: %s; the rest is read", name, fault)


def _next_link(file: Any, name: str | Path, strict: bool, page: int) -> Iterator[Block]:
    """FFmpeg stops where a chained Ogg file changes its format, so it is started again after the last page it read."""
    if page and not isinstance(file, _Stream):
        file.seek(page)
        if (link := file.read(1 << 17).find(b"OggS\0\2")) > 0:
            file.seek(0)
            return _decode(file, name, strict, "ogg", skip_initial_bytes=str(page + link))
    raise InputError("this Ogg stream is damaged, or changes its rate, channels or codec, as only a file may", name)


def _stated_seconds(stream: Any, kind: str) -> float:
    """The length that the header gives, or 0 where FFmpeg's is a guess. An MP3 file with a header has a delay."""
    if "matroska" in kind and len(stream.container.streams) == 1:
        return float((stream.container.duration or 0) / av.time_base - (stream.start_time or 0) * stream.time_base)
    seconds = float((stream.duration or 0) * stream.time_base)
    if kind == "aiff" and seconds * (stream.codec_context.bit_rate or 0) / 8 > 2e9:  # sox writes such a size to a pipe.
        return 0
    is_stated = kind.split(",")[0] in ("flac", "mov", "nistsphere", "aiff", "au")
    return seconds if is_stated or (kind == "mp3" and stream.start_time) else 0


def _samples(frame: av.AudioFrame) -> np.ndarray:
    form, values = frame.format, frame.to_ndarray()
    samples = values.astype(np.float32).T.reshape(-1, frame.layout.nb_channels)
    kind = values.dtype.kind
    return samples if kind == "f" else (samples - 128 if kind == "u" else samples) * 2.0 ** (1 - form.bits)
