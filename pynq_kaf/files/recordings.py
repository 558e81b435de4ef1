"""Recorded signals: raw I and Q, SigMF and WAV. Where it can, a sample stays in the mapped file."""

import io
import json
import mmap
import os
import re
import sys
import tarfile
import warnings
from typing import Any

import numpy as np

from .table import Origin

RAW_TYPES = {
    ".cf32": "cf32_le",
    ".fc32": "cf32_le",
    ".cfile": "cf32_le",
    ".cs16": "ci16_le",
    ".sc16": "ci16_le",
}
SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")


def contents(path: str) -> memoryview:
    """A file's bytes. They are mapped where they can be, so that they need not fit in memory."""
    if path == "-":
        return memoryview(sys.stdin.buffer.read())
    with open(path, "rb") as file:
        if os.path.isfile(path) and os.path.getsize(path):
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        start = file.read(16)
        return memoryview(start if start == bytes(16) else start + file.read())  # /dev/zero has no end


class ViewFile(io.RawIOBase):
    """Bytes as a file whose long reads copy nothing."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._place = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, len(self._data))[whence]
        return self._place

    def read(self, size: int = -1) -> Any:
        part = self._data[self._place :][: size if size >= 0 else None]
        self._place += len(part)
        return part if len(part) > 1 << 16 else bytes(part)


def read_raw(data: memoryview, datatype: str, channels: int = 1) -> tuple[list[np.ndarray], Origin]:
    """Each channel's samples of a SigMF `datatype`, in the file's own units. Unsigned ones are centred."""
    if not (match := re.fullmatch(r"([cr])(f32|f64|[iu](?:8|16|32))(_le|_be)?", datatype)):
        raise ValueError(f"{datatype!r} is not one of SigMF's types")
    kind, size, parts = match[2][0], int(match[2][1:]) // 8, 1 + (match[1] == "c")
    count, extra = divmod(len(data), size * parts * channels)
    if extra or not count:
        cause = f"it ends in mid-sample, {extra} bytes after {count:,} samples" if extra else "it is empty"
        raise ValueError(f"{cause} of {datatype}; check its type, or cut it to {len(data) - extra:,} bytes")
    order = ">" if match[3] == "_be" else "<"
    numbers = np.frombuffer(data, f"{order}{kind}{size}").reshape(count, channels, parts)
    if kind == "u":
        numbers = (numbers ^ numbers.dtype.type(1 << 8 * size - 1)).astype(f"u{size}").view(f"i{size}")
    wide = np.int16 if size <= 2 else np.float32 if (kind, size) == ("f", 4) else np.float64
    numbers = numbers.astype(wide, copy=False)
    if parts == 1 or size > 2:
        numbers = numbers.view(np.result_type(wide, np.complex64) if parts == 2 else wide)[:, :, 0]
    return [numbers[:, i] for i in range(channels)], Origin(sample_type=f"{kind}{size}")


def read_sigmf(path: str) -> tuple[list[np.ndarray], Origin]:
    """A recording, from the name of either of its files or of its archive."""
    paths = [os.path.splitext(path)[0] + suffix for suffix in SIGMF_PAIR]
    try:
        if path.endswith(".sigmf"):
            with tarfile.open(path, "r:") as archive:
                members = {m.name[-11:]: contents(path)[m.offset_data :][: m.size] for m in archive}
                if sum(name.endswith(SIGMF_PAIR) for name in archive.getnames()) != 2:
                    raise ValueError("it does not hold exactly one recording; unpack it with tar")
            meta, data = (members[suffix] for suffix in SIGMF_PAIR)
            metadata = json.loads(bytes(meta))
        else:
            metadata = json.loads(bytes(contents(paths[0])))
            name = os.path.basename(metadata["global"].get("core:dataset", paths[1]))
            paths[1] = os.path.join(os.path.dirname(path), name)
            data = contents(paths[1])
        overall = metadata["global"]
        headers = [capture.get("core:header_bytes", 0) for capture in metadata.get("captures", [])]
        if any(headers[1:]):
            raise ValueError("it has headers between its samples; save it as a conforming recording")
        data = data[sum(headers) : len(data) - overall.get("core:trailing_bytes", 0)]
        channels, origin = read_raw(data, overall["core:datatype"], overall.get("core:num_channels", 1))
        rate = float(overall.get("core:sample_rate", 0)) or None
        return channels, Origin(tuple(paths), rate, metadata, origin.sample_type)
    except (KeyError, TypeError, AttributeError, ZeroDivisionError, tarfile.TarError) as error:
        raise ValueError(f"it is not a SigMF recording ({error!r})") from error


def read_wav(data: memoryview) -> tuple[np.ndarray, Origin]:
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Chunk .* not understood")  # tags, such as the title
            rate, samples = wavfile.read(ViewFile(data))
    except Exception as error:  # a damaged header trips the library in many ways
        cause = "it ends in mid-sample" if re.search("multiple of|reshape", str(error)) else error
        raise ValueError(f"as WAV, {cause}; copy it again, or export it as PCM or float WAV") from error
    origin = Origin(rate=rate, sample_type=samples.dtype.str[1:])
    return samples.astype(np.int16) - 128 if samples.dtype == np.uint8 else samples, origin  # silence is 128
