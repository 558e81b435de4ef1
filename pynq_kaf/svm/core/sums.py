"""Weighted sums of kernel values, over any number of vectors and rows."""

from collections.abc import Sequence

import numpy as np

from ...cores.svm import KERNEL_FRACTION, OUT_OF_RANGE, SAMPLE_BITS, SvmCore
from .device import Device, KernelCodes, Page

BLOCK_PRODUCTS = 1 << 28  # rows are decided in blocks of this much work, so that Ctrl-C is prompt
BLOCK_VALUES = 1 << 18
AXIS_BITS = SAMPLE_BITS - 2

Terms = tuple[np.ndarray, np.ndarray]  # which samples are a sum's vectors, and their weights


class WeightedSums:
    """The vectors of all the sums lie end to end, in as few pages as the sample memory allows."""

    def __init__(self, core: SvmCore, kernel: KernelCodes, codes: np.ndarray, sums: Sequence[Terms]) -> None:
        # Each sum starts a group of samples, so its last vector is repeated with no weight.
        gaps = [(0, -len(members) % core.pipelines) for members, _ in sums]
        members = np.concatenate([np.pad(terms[0], gap, "edge") for terms, gap in zip(sums, gaps)])
        weights = np.concatenate([np.pad(terms[1], gap) for terms, gap in zip(sums, gaps)])
        size = core.capacity(codes.shape[1])
        pages = [
            Page(kernel, codes, members[at : at + size], weights[at : at + size])
            for at in range(0, len(members), size)
        ]
        self._parts: list[tuple[int, Page, slice]] = []
        end = 0
        for column, (terms, gap) in enumerate(zip(sums, gaps)):
            start, end = end, end + len(terms[0]) + gap[1]
            while start < end:
                page, first = divmod(start, size)
                count = min(end - start, size - first)
                self._parts.append((column, pages[page], slice(first, first + count)))
                start += count

    def evaluate(self, device: Device, rows: np.ndarray, intercepts: Sequence[int] = (0,)) -> np.ndarray:
        """(rows, sums), with OUT_OF_RANGE where the core could not hold a part."""
        totals = np.tile(np.array(intercepts, np.int64), (len(rows), 1))
        lost, begun = np.zeros(totals.shape, bool), set()
        for column, page, span in self._parts if len(rows) else ():
            device.select(page, span)
            step = max(1, min(BLOCK_PRODUCTS // (span.stop - span.start), BLOCK_VALUES) // rows.shape[1])
            intercept = 0 if column in begun else intercepts[column]
            begun.add(column)
            for at in range(0, len(rows), step):
                part = device.decide(rows[at : at + step], intercept)
                lost[at : at + step, column] |= part == OUT_OF_RANGE
                totals[at : at + step, column] += part - intercept
        return np.where(lost, OUT_OF_RANGE, totals)


def weight_vector(device: Device, codes: np.ndarray, terms: Terms) -> np.ndarray:
    """sum(weight * sample), from the linear kernel's values along each axis. NaN if it is out of range."""
    shift = AXIS_BITS + SAMPLE_BITS
    axes = np.eye(codes.shape[1], dtype=np.int32) << AXIS_BITS
    assert shift - AXIS_BITS <= KERNEL_FRACTION  # so no kernel value is rounded
    sums = WeightedSums(device.core, KernelCodes(0, 1, shift, 0), codes, [terms]).evaluate(device, axes)[:, 0]
    return np.where(sums == OUT_OF_RANGE, np.nan, sums * 2.0**SAMPLE_BITS)
