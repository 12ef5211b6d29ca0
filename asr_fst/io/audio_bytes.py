"""The bytes of an audio file, and what must be known of WAV, Ogg, FLAC and MP3 besides what FFmpeg tells.

FFmpeg believes a WAV header's size, and waits for seconds of a WAV stream before it gives any. It stops where a
chained Ogg file changes its rate, and passes over damage in silence. And opening a file with it takes many times as
long as reading a header.
"""

import logging
import math
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from asr_fst.errors import InputError

log = logging.getLogger(__name__)

RATES = (1000, 768_000)
MAX_CHANNELS = 256
_PIECE = 1 << 17  # bytes
_LONGEST_HEADER = 1 << 26
_TAGS = (b"LIST", b"RIFF", b"id3 ", b"ID3", b"TAG", b"APETAGEX")
# By a WAV header's format tag and the bytes of a sample.
_PCM_CODECS = {
    (1, 1): "pcm_u8",
    (1, 2): "pcm_s16le",
    (1, 3): "pcm_s24le",
    (1, 4): "pcm_s32le",
    (3, 4): "pcm_f32le",
    (3, 8): "pcm_f64le",
    (6, 1): "pcm_alaw",
    (7, 1): "pcm_mulaw",
}
_EXTENSIBLE = 0xFFFE
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class AudioBytes:
    """An open file or pipe, in which one can look ahead. A pipe has no `size`.

    Audio that is cut short or damaged is an error if `strict`, and else is read as far as possible, with a warning.
    """

    def __init__(self, file: Any, name: str | Path, strict: bool = False, live: bool = False) -> None:
        self.file, self.name, self.strict = file, name, strict
        self.size: int | None = None if live or not file.seekable() else file.seek(0, os.SEEK_END)
        self._ahead, self._warned = b"", False
        self.rewind()

    def rewind(self) -> None:
        if self.size is not None:
            self.file.seek(0)

    def read_some(self, count: int) -> bytes:
        """At most `count` bytes, as soon as there are any."""
        data, self._ahead = self._ahead[:count], self._ahead[count:]
        return data or self.file.read1(count)

    def read(self, count: int) -> bytes:
        return b"".join(self.pieces(count))

    def pieces(self, count: float) -> Iterator[bytes]:
        while count > 0 and (data := self.read_some(int(min(count, _PIECE)))):
            count -= len(data)
            yield data

    def peek(self, count: int) -> bytes:
        data = self.read(count)
        if self.size is None:
            self._ahead = data + self._ahead
        else:
            self.file.seek(-len(data), os.SEEK_CUR)
        return data

    def fault(self, cause: str) -> None:
        if self.strict:
            raise InputError(cause, self.name)
        self.warn(f"{cause}; the rest is read")

    def warn(self, message: str) -> None:
        if not self._warned:
            log.warning("%s: %s", self.name, message)
        self._warned = True


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    samples: int


def check_format(rate: int, channels: int, name: str | Path) -> None:
    if not RATES[0] <= rate <= RATES[1]:
        raise InputError(f"the sample rate is {rate} Hz; it must be from {RATES[0]:,} to {RATES[1]:,}", name)
    if channels > MAX_CHANNELS:
        raise InputError(f"there are {channels:,} channels; at most {MAX_CHANNELS} can be read", name)


class WavHeader(NamedTuple):
    codec: str  # empty if the samples are compressed
    rate: int
    channels: int
    frame: int  # the bytes of a sample of all channels
    offset: int = 0  # of the samples
    size: float = math.inf  # of the samples, in bytes


def peek_wav_header(source: AudioBytes) -> WavHeader | None:
    """The WAV header that comes next, if one does. In a file, it gets the true size of its samples."""
    if not re.match(rb"(RIF[FX]|RF64)....WAVE", head := source.peek(12), re.DOTALL):
        return None
    order, ending = (">", "be") if head.startswith(b"RIFX") else ("<", "le")
    at, chunks = 12, {}
    while at < _LONGEST_HEADER and len(head := source.peek(at + 8)) == at + 8:
        name, size = struct.unpack_from(f"{order}4sI", head, at)
        chunks[name] = at = at + 8
        if name == b"data":
            break
        at += size + size % 2
    if b"data" not in chunks or chunks.get(b"fmt ", at) + 16 > at:
        return None
    tag, channels, rate, _, _, bits = struct.unpack_from(f"{order}HHIIHH", head, chunks[b"fmt "])
    if tag == _EXTENSIBLE and chunks[b"fmt "] + 26 <= at:
        (tag,) = struct.unpack_from(f"{order}H", head, chunks[b"fmt "] + 24)
    if b"ds64" in chunks:
        size = int.from_bytes(head[chunks[b"ds64"] + 8 :][:8], "little")
    if not channels:
        return None
    check_format(rate, channels, source.name)
    width = math.ceil(bits / 8)
    codec = _PCM_CODECS.get((tag, width), "").replace("le", ending)
    header = WavHeader(codec, rate, channels, channels * width, at, size)
    return header if source.size is None else header._replace(size=_true_size(source, header))


def _true_size(source: AudioBytes, header: WavHeader) -> int:
    """A recorder writes the size last. If it could not, the size is 0, out of date, or near 2 or 4 GiB."""
    assert source.size is not None
    start, stated = source.file.tell(), int(header.size)
    present = source.size - start - header.offset
    if stated >= present:
        is_placeholder = any(abs(stated - (1 << bits)) < 1 << 20 for bits in (31, 32)) or stated >> 62
        if stated > present + header.offset and not is_placeholder:  # Some writers count the header in.
            source.warn(f"it holds {present / stated:.0%} of what its header announces, so it may be cut short")
        return present
    source.file.seek(start + header.offset + stated)
    after = source.peek(_PIECE)
    source.file.seek(start)
    is_padding = stated and (len(after) < 512 or (len(after) < _PIECE and not after.strip(b"\0")))
    return stated if is_padding or _is_chunk(after, present - stated) else present


def _is_chunk(head: bytes, room: int) -> bool:
    """Whether these bytes start a chunk or a tag, perhaps after a byte of padding, and so are not samples."""
    head = head.removeprefix(b"\0")
    fits = re.match(rb"[\w ]{4}", head) and int.from_bytes(head[4:8], "little") <= room
    return bool(fits) or head.startswith(_TAGS)


def wav_samples(source: AudioBytes, header: WavHeader, skip: int = 0) -> Iterator[bytes]:
    """The bytes of the samples, less the first `skip` in a file. It leaves `source` at the next WAV header, if any."""
    source.read(header.offset)
    if skip:
        source.file.seek(skip, os.SEEK_CUR)
    yield from source.pieces(header.size - skip)
    if source.size is None and not _is_chunk(source.peek(9), _LONGEST_HEADER):
        yield from source.pieces(math.inf)
    while _is_chunk(head := source.peek(9), _LONGEST_HEADER):
        head = head[len(source.read(head.startswith(b"\0"))) :]
        if head.startswith(b"RIFF"):
            break
        source.read(8 + min(int.from_bytes(head[4:8], "little"), _LONGEST_HEADER))


def ogg_link(source: AudioBytes) -> Iterator[bytes]:
    """The pages of the Ogg streams that come next, up to where the next ones of a chain begin."""
    begun = False
    while head := source.peek(27):
        if head.startswith(b"OggS"):
            is_first = len(head) == 27 and head[5] & 2
            if is_first and begun:
                return
            size = 27 + head[-1] + sum(source.peek(27 + head[-1])[27:])
            if len(page := source.peek(size)) == size and page[22:26] == _ogg_checksum(page):
                begun = not is_first
                yield source.read(size)
                continue
            if len(page) == size or source.size is not None:  # A live stream may stop anywhere.
                source.fault(f"it is {'damaged' if len(page) == size else 'cut short'}, in the middle of an Ogg page")
        junk = source.peek(1 << 12)
        source.read(found if (found := junk.find(b"OggS", 1)) > 0 else max(len(junk) - 3, 1))


def _ogg_checksum(page: bytes) -> bytes:
    """It is zlib's CRC in a mirror, without the inversions at its start and end."""
    crc = zlib.crc32((page[:22] + bytes(4) + page[26:]).translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4, "big").translate(_MIRRORED)


def flac_position(frame: bytes, block: int) -> int:
    """The first sample of a FLAC frame.

    A frame starts with a sync code, two bytes of format, and a number that is coded as UTF-8 codes a character. The
    number counts blocks, or samples if the blocks vary in size.
    """
    ones = 8 - (frame[4] ^ 0xFF).bit_length()
    number = frame[4] & (0x7F >> ones)
    for byte in frame[5 : 4 + ones]:
        number = number << 6 | byte & 0x3F
    return number if frame[1] & 1 else number * block


def check_mp3_size(source: AudioBytes) -> None:
    """After its tag, an MP3 file may have a frame that gives its size. FFmpeg does not tell that from its own guess."""
    if source.size is None:
        return
    source.rewind()
    if (head := source.read(10)).startswith(b"ID3"):
        source.file.seek(sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])), os.SEEK_CUR)
    present = source.size - source.file.tell()
    found = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", source.read(64), re.DOTALL)
    if found and present < 0.98 * (stated := int.from_bytes(found[1], "big")) - 1024:
        source.fault(f"it is cut short: it holds {present / stated:.0%} of what its header announces")


def stated_info(source: AudioBytes) -> AudioInfo | None:
    """What the header of a PCM WAV or FLAC file says, if the file's end agrees. Any part of these can be read alone."""
    if source.size is None:
        return None
    source.rewind()
    if (wav := peek_wav_header(source)) and wav.codec:
        source.file.seek(wav.offset + int(wav.size))
        is_joined = b"RIFF" in source.read(_PIECE)
        return None if is_joined else AudioInfo(wav.rate, wav.channels, int(wav.size) // wav.frame)
    return _stated_flac_info(source, source.size)


def _stated_flac_info(source: AudioBytes, size: int) -> AudioInfo | None:
    if len(head := source.read(26)) < 26 or not head.startswith(b"fLaC"):
        return None
    block, longest_frame, packed = (int.from_bytes(head[a:b], "big") for a, b in ((10, 12), (15, 18), (18, 26)))
    rate, channels, samples = packed >> 44, (packed >> 41) % 8 + 1, packed % (1 << 36)
    check_format(rate, channels, source.name)
    if not (block and 0 < samples < block << 20):
        return None
    at, is_last = 4, False
    while not is_last and at < size:  # Tags and tables come before the first frame.
        source.file.seek(at)
        head = source.read(4)
        at, is_last = at + 4 + int.from_bytes(head[1:], "big"), head[0] >= 0x80
    source.file.seek(at)
    if not re.match(rb"\xff\xf8..\0", source.read(5), re.DOTALL):
        return None
    number = chr((samples - 1) // block).encode(errors="surrogatepass")
    source.file.seek(max(size - (longest_frame or 1 << 15) - 128, 0))  # An old kind of tag takes 128 bytes.
    last_frames = re.findall(rb"\xff\xf8(?=..(.{4}))", source.file.read(), re.DOTALL)
    return AudioInfo(rate, channels, samples) if any(found.startswith(number) for found in last_frames) else None
