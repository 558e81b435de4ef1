"""Named columns, written as a table or as a recording."""

import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from .atomic import refuse_input, replacing
from .recordings import RAW_TYPES, SIGMF_PAIR
from .table import Origin

BLOCK_ROWS = 1 << 13
MIN_PEAK = 100  # a smaller signal in floating point would be lost in rounding
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".npz", ".json", ".parquet", ".png", ".gz", ".zip", ".sigmf")
# SigMF's fields that describe the input's bytes, and not its signal.
STORAGE_FIELDS = re.compile(
    "core:(?:sha512|dataset|trailing_bytes|header_bytes|num_channels|(?:data|meta)_doi)"
)
# A spreadsheet takes text that starts so as a formula. A signed number is harmless.
FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d.]+(?:[eE][+-]?\d+)?\Z))")
SPECIAL = '",;\t\r\n'
NEEDS_QUOTES = re.compile(f"[{SPECIAL}]|^#")


def write_columns(
    path: str | os.PathLike[str], columns: Mapping[str, Any], origin: Origin | None = None
) -> None:
    """Write equally long columns, atomically, in the suffix's format. A recording takes only the last."""
    check_output(path, origin := origin or Origin())
    suffix, arrays = os.path.splitext(path)[1].lower(), {str(k): np.asarray(v) for k, v in columns.items()}
    for name, array in arrays.items():
        if array.dtype == np.int16 and array.shape[1:] == (2,):
            arrays[name] = array.astype(np.float32, order="C").view(np.complex64)[:, 0]
    shapes = {name: array.shape for name, array in arrays.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise ValueError(f"columns must be one-dimensional and equally long, but their shapes are {shapes}")
    if suffix in (".wav", *RAW_TYPES, *SIGMF_PAIR):
        return _write_recording(os.fspath(path), suffix, list(arrays.values())[-1], origin)
    with replacing(path) as file:
        if suffix == ".npy":
            arrays = {name: np.array(_texts(a)) if a.dtype.kind in "OS" else a for name, a in arrays.items()}
            fields = [(name, array.dtype) for name, array in arrays.items()]
            np.save(file, np.rec.fromarrays(list(arrays.values()), fields), allow_pickle=False)
        elif suffix == ".mat":
            _write_matlab(file, arrays, origin.rate)
        else:
            _write_text(file, arrays, "\t" if suffix == ".tsv" else ",")


def check_output(path: str | os.PathLike[str], origin: Origin | None = None) -> None:
    """Refuses a path that is an input, or whose suffix promises what `write_columns` cannot write."""
    stem, suffix = os.path.splitext(path)
    for written in [stem + end for end in SIGMF_PAIR] if suffix.lower() in SIGMF_PAIR else [path]:
        refuse_input(written, origin.paths if origin else ())
    if suffix.lower() in OTHER_FORMATS:
        known = ".csv, .tsv, .npy, .mat, .wav, .cf32, .cs16 or .sigmf-meta"
        raise ValueError(f"cannot write a table as {suffix}; end the name {path} in {known}")
    if suffix.lower() == ".wav" and origin and not 1 <= (origin.rate or 0) < 2**28:
        raise ValueError(f"cannot write {path}: the input has no sample rate that WAV can hold; use .npy")


def _write_matlab(file: BinaryIO, arrays: dict[str, np.ndarray], rate: float | None) -> None:
    from scipy.io import savemat

    variables: dict[str, Any] = {"fs": float(rate)} if rate else {}
    for name, array in arrays.items():
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"[^A-Za-z0-9]+", "_", name))[:28]
        array = array if array.dtype.kind in "biufc" else np.array(_texts(array), object)
        variables[f"{name}_{len(variables)}" if name in variables else name] = array
    savemat(file, variables, oned_as="column")


def _write_recording(path: str, suffix: str, signal: np.ndarray, origin: Origin) -> None:
    """In the input's units, and in its type of sample unless the suffix names one."""
    if signal.dtype.kind not in "biufc":
        raise ValueError(f"cannot write {path}: a recording holds numbers, not text; use .csv")
    stored = {"cf32_le": "f4", "ci16_le": "i2"}.get(RAW_TYPES.get(suffix, ""), origin.sample_type or "f4")
    stored = "i2" if suffix == ".wav" and stored in ("i1", "u2") else stored
    is_complex, stem = signal.dtype.kind == "c" or suffix in RAW_TYPES, os.path.splitext(path)[0]
    blocks = _samples(path, [signal.real, signal.imag] if is_complex else [signal], stored, origin)
    with replacing(stem + ".sigmf-data" if suffix in SIGMF_PAIR else path) as file:
        if suffix == ".wav":
            from scipy.io import wavfile

            return wavfile.write(file, round(origin.rate or 0), np.concatenate(list(blocks)))
        file.writelines(block.tobytes() for block in blocks)
        if suffix in SIGMF_PAIR:
            datatype = f"{'rc'[is_complex]}{stored[0]}{8 * int(stored[1])}{'_le' * (stored[1] != '1')}"
            with replacing(stem + ".sigmf-meta") as description:
                description.write(_sigmf_description(origin, datatype).encode())


def _samples(path: str, parts: list[np.ndarray], stored: str, origin: Origin) -> Iterator[np.ndarray]:
    """Blocks of interleaved `parts`, with 0 for a gap. Integers are rounded, and must suit the signal."""
    peak, half = 0.0, 2.0 ** (8 * int(stored[1]) - 1)
    for start in range(0, len(parts[0]), BLOCK_ROWS):
        block = np.nan_to_num(np.stack([part[start : start + BLOCK_ROWS] for part in parts], 1).astype(float))
        if stored[0] != "f":
            peak = max(peak, np.abs(block).max())
            block = np.rint(block).clip(-half, half - 1) + half * (stored[0] == "u")
        yield block.astype(f"<{stored}")
    if stored[0] != "f" and (origin.sample_type or "f")[0] == "f" and not MIN_PEAK <= peak <= half:
        raise ValueError(f"cannot write {path}: a peak of {peak:.3g} does not suit 16-bit samples; use .cf32")
    if peak > half:
        warnings.warn(f"in {path}, values of up to {peak:.0f} were clipped to {half:.0f}", stacklevel=4)


def _sigmf_description(origin: Origin, datatype: str) -> str:
    def kept(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if not STORAGE_FIELDS.match(key)}

    overall: dict[str, Any] = {"core:sample_rate": origin.rate} if origin.rate else {}
    overall |= (
        {"core:version": "1.2.0"} | kept(origin.metadata.get("global", {})) | {"core:datatype": datatype}
    )
    captures = list(map(kept, origin.metadata.get("captures", []))) or [{"core:sample_start": 0}]
    annotations = origin.metadata.get("annotations", [])
    return json.dumps({"global": overall, "captures": captures, "annotations": annotations}, indent=2)


def _write_text(file: BinaryIO, columns: dict[str, np.ndarray], separator: str) -> None:
    arrays: dict[str, np.ndarray] = {}
    for name, a in columns.items():
        arrays |= {f"{name} I": a.real, f"{name} Q": a.imag} if a.dtype.kind == "c" else {name: a}
    file.write((separator.join(map(_inert, arrays)) + "\n").encode())
    for start in range(0, len(next(iter(arrays.values()))), BLOCK_ROWS):
        cells = [_cells(array[start : start + BLOCK_ROWS]) for array in arrays.values()]
        if len(cells) == 1:
            cells = [[cell or '""' for cell in cells[0]]]  # a lone gap is no empty row
        lines = map(separator.join, zip(*cells))
        file.write(("\n".join(lines) + "\n").encode())


def _cells(array: np.ndarray) -> list[str]:
    if array.dtype.kind not in "biuf":
        texts = _texts(array)
        joined = "\0" + "\0".join(texts)  # one look at them all is far quicker, and usually enough
        plain = not any(c in joined for c in SPECIAL) and not re.search(r"\0[^\w\0]", joined)
        return texts if plain else list(map(_inert, texts))
    # Both ways give the shortest digits that read back as the same number.
    cells = array.astype(str).tolist() if array.dtype == np.float32 else list(map(repr, array.tolist()))
    for gap in np.flatnonzero(array != array):
        cells[gap] = ""
    return cells


def _texts(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "M":
        return np.datetime_as_string(array, unit="auto").tolist()
    if array.dtype.kind == "S":
        return [item.decode() for item in array.tolist()]
    return ["" if item is None else str(item) for item in array.tolist()]


def _inert(text: str) -> str:
    if FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text
