"""Decodes audio with FFmpeg's libraries, a block at a time."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import av
import numpy as np
import soxr
from av.audio.plane import AudioPlane

from asr_fst.errors import InputError
from asr_fst.io.audio_bytes import (
    RATES,
    AudioBytes,
    WavHeader,
    check_format,
    check_mp3_size,
    flac_position,
    ogg_link,
    peek_wav_header,
    wav_samples,
)
from asr_fst.io.audio_files import AUDIO_SUFFIXES

# FFmpeg is handed bytes, never a name, and may open nothing itself. Its playlists and scripts are not among these.
_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dss,dts,eac3,flac,flv,gsm,iff,ircam,matroska,mov,mp3,"
    "mpeg,mpegts,mxf,nistsphere,ogg,pvf,rm,sds,shn,sox,tta,voc,w64,wav,wv,wve",
}
_LIVE_OPTIONS = {"analyzeduration": "100000"}  # microseconds that FFmpeg may read ahead to learn what a stream holds
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_SLACK = 0.1  # seconds by which a lossy codec's times may be off
_LONGEST_GAP = 30  # seconds; a longer jump in time is a new clock, not missing audio


class Block(NamedTuple):
    rate: int
    samples: np.ndarray  # samples x channels, float32


def resampled(blocks: Iterable[np.ndarray], rate: int, wanted: int) -> Iterator[np.ndarray]:
    """Blocks of samples, or of samples x channels, at another rate."""
    stream = None
    for block in blocks:
        if rate != wanted:
            stream = stream or soxr.ResampleStream(rate, wanted, 1 if block.ndim == 1 else block.shape[1])
            block = stream.resample_chunk(np.ascontiguousarray(block))
        yield block
    if stream:
        yield stream.resample_chunk(block[:0], last=True)


def decode(source: AudioBytes, start: int = 0, raw: WavHeader | None = None) -> Iterator[Block]:
    """All the audio of `source`, whose rate and channels may change on the way. `raw` stands in for a header.

    Only a file with `stated_info` can be read from a later sample, `start`.
    """
    source.rewind()
    try:
        for block in _pcm(source, raw, 0) if raw else _parts(source, start):
            check_format(block.rate, block.samples.shape[1], source.name)
            if not np.isfinite(block.samples).all():
                raise InputError("the audio has samples that are NaN or infinite", source.name)
            yield block
    except (av.FFmpegError, OSError) as error:
        cause = "it is damaged, or in no known format" if isinstance(error, ValueError) else str(error.strerror)
        raise InputError(f"this cannot be read as audio ({cause})", source.name) from None


def _parts(source: AudioBytes, start: int) -> Iterator[Block]:
    """Ogg and WAV files may be several, one after another."""
    if not (magic := source.peek(4)):
        raise InputError("this cannot be read as audio (it is empty)", source.name)
    if magic == b"OggS":
        while source.peek(4):
            yield from _piped(source, ogg_link(source))
    elif peek_wav_header(source):
        while header := peek_wav_header(source):
            if header.codec:
                yield from _pcm(source, header, start)
            else:
                pieces = itertools.chain([source.peek(header.offset)], wav_samples(source, header))
                yield from _piped(source, pieces, ignore_length="1")
    elif source.size is None:
        yield from _piped(source, iter(lambda: source.read_some(1 << 15), b""))
    else:
        # Some formats are known only by their suffix.
        name = "audio" + (suffix if (suffix := Path(source.name).suffix.lower()) in AUDIO_SUFFIXES else "")
        file = SimpleNamespace(read=source.file.read, seek=source.file.seek, tell=source.file.tell, name=name)
        yield from _contained(source, file, {}, start)


def _samples(frame: av.AudioFrame) -> np.ndarray:
    # Before version 18, PyAV's `to_ndarray` crashes on eight planes.
    channels, dtype = frame.layout.nb_channels, _SAMPLE_TYPES[frame.format.packed.name]
    planes: list[Any] = [AudioPlane(frame, index) for index in range(channels if frame.format.is_planar else 1)]
    count = frame.samples * channels // len(planes)
    array = np.array([np.frombuffer(plane, dtype, count) for plane in planes]).T.reshape(-1, channels)
    samples = array.astype(np.float32, copy=False)
    if array.dtype.kind == "u":
        samples -= 128
    if array.dtype.kind != "f":
        samples *= np.float32(2.0 ** (1 - frame.format.bits))
    return samples


def _pcm(source: AudioBytes, header: WavHeader, start: int) -> Iterator[Block]:
    codec: Any = av.CodecContext.create(header.codec, "r")
    codec.sample_rate, codec.layout = RATES[0], "mono"  # Only the samples' type matters to it.
    rest = b""
    yield Block(header.rate, np.empty((0, header.channels), np.float32))
    for piece in wav_samples(source, header, start * header.frame):
        data = rest + piece
        whole = len(data) - len(data) % header.frame
        rest = data[whole:]
        for frame in codec.decode(av.Packet(data[:whole])) if whole else ():
            yield Block(header.rate, _samples(frame).reshape(-1, header.channels))


def _piped(source: AudioBytes, pieces: Iterator[bytes], **options: str) -> Iterator[Block]:
    """Decodes bytes that come in pieces."""
    stopped: list[BaseException] = []

    def feed() -> Generator[bytes, int, None]:
        # PyAV loses a Ctrl-C that lands in its call of `read`. A generator is inside its `try` when that call begins.
        try:
            count = yield b""
            for piece in pieces:
                while piece:
                    part, piece = piece[:count], piece[count:]
                    count = yield part
        except (Exception, KeyboardInterrupt) as error:
            stopped.append(error)
        while True:
            yield b""

    next(reader := feed())
    try:
        yield from _contained(source, SimpleNamespace(read=reader.send), options | _LIVE_OPTIONS)
    finally:
        if stopped:
            raise stopped[0]


def _contained(source: AudioBytes, file: Any, options: dict[str, str], start: int = 0) -> Iterator[Block]:
    """The audio of a container; of several tracks, the one that a player would choose."""
    with av.open(file, "r", container_options=_OPTIONS | options, metadata_errors="ignore") as container:
        stream: Any = container.streams.best("audio")
        if stream is None or stream.codec_context is None:
            raise InputError("this has no audio stream, or none that can be decoded", source.name)
        blocks = _track(source, container, stream, start)
        if container.format.name == "ogg" and stream.codec_context.name == "opus":
            # Opus decodes to 48 kHz. Other readers of a manifest give it the rate that it was made from.
            original = int.from_bytes(stream.codec_context.extradata[12:16], "little") or 48000
            rate = next((rate for rate in _OPUS_RATES if rate >= original), 48000)
            blocks = (Block(rate, part) for part in resampled((block.samples for block in blocks), 48000, rate))
        yield from blocks


def _track(source: AudioBytes, container: Any, stream: Any, start: int) -> Iterator[Block]:
    """Silence stands in for what is missing, so that later words keep their times."""
    kind = container.format.name
    slack = 1e-7 if kind == "flac" else _SLACK
    seconds = 0.0  # from the start of the audio to the next frame
    due = None  # the next frame's time, by the container's clock
    if start:
        container.seek(start, stream=stream)
        seconds = due = start / stream.rate
    elif container.start_time is not None and container.duration and container.streams.video:
        due = container.start_time / av.time_base  # The sound may begin after the picture.
    for frame, time, follows_failure in _frames(source, container, stream):
        rate, samples = frame.sample_rate, _samples(frame)
        if start:
            if (early := max(start - round(time * rate), 0)) >= len(samples):
                continue
            samples, time, start, follows_failure = samples[early:], time + early / rate, 0, False
        gap = 0 if due is None else time - due
        is_missing = (0 if follows_failure else slack) < gap < _LONGEST_GAP
        # Other containers leave out silence on purpose, and AMR codes it in frames that FFmpeg does not decode.
        if (follows_failure and "amr" not in stream.codec_context.name) or (is_missing and kind in ("flac", "ogg")):
            source.fault(f"it is damaged after {seconds:.2f} s")
        if is_missing:
            yield Block(rate, np.zeros((round(gap * rate), samples.shape[1]), np.float32))
            seconds += gap
        yield Block(rate, samples)
        seconds += len(samples) / rate
        due = time + len(samples) / rate
    if kind == "mp3":
        check_mp3_size(source)
    elif seconds < (stated := _stated_seconds(container, stream)) - 2 * slack:
        source.fault(f"it is cut short or damaged: it holds {seconds:.2f} s of the {stated:.2f} s in its header")


def _frames(source: AudioBytes, container: Any, stream: Any) -> Iterator[tuple[av.AudioFrame, float, bool]]:
    """Each frame, its time, and whether audio just before it could not be decoded."""
    is_flac = container.format.name == "flac"
    if is_flac:
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
        block = int.from_bytes((stream.codec_context.extradata or b"")[2:4], "big")
    failed, decoded, time = None, False, 0.0
    for packet in container.demux(stream):
        if is_flac and packet.size > 4:  # FFmpeg's own count does not notice a lost frame.
            packet.pts = flac_position(bytes(memoryview(packet)[:12]), block)
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            # A tag between joined files is no damage, nor is a stray part of a frame at either end of the file.
            failed = failed if re.match(rb"\0*(ID3|TAG|APETAGEX)", bytes(packet)) else error
            continue
        for frame in frames:
            time = time if frame.time is None else frame.time
            yield frame, time, decoded and failed is not None
            failed, decoded, time = None, True, time + frame.samples / frame.sample_rate
    if failed and not decoded:
        raise failed
    if failed and is_flac and source.size is not None:
        source.fault(f"it is cut short after {time:.2f} s")


def _stated_seconds(container: Any, stream: Any) -> float:
    """The length that the header gives, or 0. For other formats, FFmpeg's length is a guess."""
    kind = container.format.name.split(",")[0]
    if kind == "matroska" and (end := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))):
        hours, minutes, seconds = map(float, end.groups())
        return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * stream.time_base)
    has_length = kind in ("flac", "mov", "nistsphere", "aiff", "au")
    return float((stream.duration or 0) * stream.time_base) if has_length else 0
