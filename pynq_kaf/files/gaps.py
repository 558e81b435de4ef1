"""Numbers that instruments write in place of a missing value."""

import numpy as np

from .table import Column, Table

FILL_VALUES = np.array([-9.99, -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999])


def with_gaps(table: Table, columns: list[Column], values: np.ndarray) -> np.ndarray:
    """Rows x `columns` values, with NaN for a fill value such as -999 that lies far below all the others."""
    lowest = np.fmin.reduce(values, axis=0)
    if not (lowest < -9).any():
        return values
    fills = FILL_VALUES.astype(values.dtype) if values.dtype.kind == "f" else FILL_VALUES
    original = values
    for index in np.flatnonzero(np.isin(lowest, fills)):
        column = values[:, index]
        suspect = np.isin(column, fills)
        others = column[~suspect & (column == column)]
        if len(others) < 2:
            continue
        low, high = float(others.min()), float(others.max())
        for fill in np.unique(column[suspect]):
            if low >= 0 or (low - fill > high - low and low > fill / 2):
                if values is original:
                    values = values.astype(np.result_type(values, np.float32))
                filled = column == fill
                values[filled, index] = np.nan
                count = f"{filled.sum():,} in all"
                table.notes.append(f"in {columns[index]}, {fill:g} is taken as a gap ({count})")
    return values
