"""Named columns, written as a table or as a recording."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from .atomic import refuse_input, replacing
from .recordings import RAW_TYPES, SIGMF_PAIR
from .table import Origin

BLOCK_ROWS = 1 << 13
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
        if suffix not in (".npy", ".mat"):
            return _write_text(file, arrays, "\t" if suffix == ".tsv" else ",")
        arrays = {
            name: np.array(_texts(a))
            if a.dtype.kind in "OS" or (a.dtype.kind, suffix) == ("M", ".mat")
            else a
            for name, a in arrays.items()
        }
        if suffix == ".npy":
            records = np.rec.fromarrays(
                list(arrays.values()), [(name, a.dtype) for name, a in arrays.items()]
            )
            return np.save(file, records, allow_pickle=False)
        from scipy.io import savemat

        variables: dict[str, Any] = {"fs": origin.rate} if origin.rate else {}
        for name, array in arrays.items():
            name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"[^A-Za-z0-9]+", "_", name))[:28]
            variables[f"{name}_{len(variables)}" if name in variables else name] = array
        savemat(file, variables, oned_as="column")


def check_output(path: str | os.PathLike[str], origin: Origin | None = None) -> None:
    """Refuses a path that is an input, or whose suffix promises what `write_columns` cannot write."""
    stem, suffix = os.path.splitext(path)
    for written in [stem + end for end in SIGMF_PAIR] if suffix.lower() in SIGMF_PAIR else [path]:
        refuse_input(written, origin.paths if origin else ())
    if suffix.lower() in OTHER_FORMATS:
        known = ".csv, .tsv, .npy, .mat, .wav, .cf32, .cs16 or .sigmf-meta"
        raise ValueError(f"cannot write a table as {suffix}; end the name {path} in {known}")
    if suffix.lower() == ".wav" and origin and not 1 <= (origin.rate or 0) < 2**28:
        raise ValueError(
            f"cannot write {path}: the input has no sample rate that WAV can hold; use .npy or .csv"
        )


def _write_recording(path: str, suffix: str, signal: np.ndarray, origin: Origin) -> None:
    """In the input's units, and in its type of sample unless the suffix names one. A gap is 0."""
    if signal.dtype.kind not in "biufc":
        raise ValueError(f"cannot write {path}: a recording holds numbers, not text; use .csv")
    stored = {"cf32_le": "f4", "ci16_le": "i2"}.get(RAW_TYPES.get(suffix, ""), origin.sample_type or "f4")
    stored = "i2" if suffix == ".wav" and stored in ("i1", "u2") else stored
    parts = [signal.real, signal.imag] if signal.dtype.kind == "c" or suffix in RAW_TYPES else [signal]
    samples, bits = np.empty((len(signal), len(parts)), f"<{stored}"), 8 * int(stored[1])
    peak, half = 0.0, 2.0 ** (bits - 1)
    for start in range(0, len(signal), BLOCK_ROWS):
        block = np.nan_to_num(
            np.stack(
                [part[start : start + BLOCK_ROWS] for part in parts],
                1,
            ).astype(float)
        )
        peak = max(peak, np.abs(block).max())
        whole = np.rint(block).clip(-half, half - 1) + half * (stored[0] == "u")
        samples[start : start + BLOCK_ROWS] = block if stored[0] == "f" else whole
    if stored[0] != "f" and (origin.sample_type or "f")[0] == "f" and not 100 <= peak <= half:
        raise ValueError(
            f"cannot write {path}: values of up to {peak:.3g} do not suit {bits}-bit integers; use .cf32"
        )
    if stored[0] != "f" and peak > half:
        warnings.warn(f"in {path}, values of up to {peak:.0f} were clipped to {bits} bits", stacklevel=3)
    stem = os.path.splitext(path)[0]
    with replacing(stem + ".sigmf-data" if suffix in SIGMF_PAIR else path) as file:
        if suffix == ".wav":
            from scipy.io import wavfile

            return wavfile.write(file, round(origin.rate or 0), samples)
        file.write(samples.data)
        if suffix in SIGMF_PAIR:
            datatype = f"{'rc'[len(parts) - 1]}{stored[0]}{bits}{'_le' * (bits > 8)}"
            metadata = {
                "global": {},
                "captures": [{"core:sample_start": 0}],
                "annotations": [],
            } | origin.metadata
            metadata = json.loads(
                json.dumps(metadata),
                object_hook=lambda d: {k: d[k] for k in d if not STORAGE_FIELDS.match(k)},
            )
            rate = {"core:sample_rate": origin.rate} if origin.rate else {}
            metadata["global"] = {
                "core:version": "1.2.0",
                **metadata["global"],
                **rate,
                "core:datatype": datatype,
            }
            with replacing(stem + ".sigmf-meta") as description:
                description.write(json.dumps(metadata, indent=2).encode())


def _write_text(file: BinaryIO, arrays: dict[str, np.ndarray], separator: str) -> None:
    parts = (
        [(f"{n} I", a.real), (f"{n} Q", a.imag)] if a.dtype.kind == "c" else [(n, a)]
        for n, a in arrays.items()
    )
    arrays = {name: array for part in parts for name, array in part}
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
