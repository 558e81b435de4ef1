"""The SVM cores that ship for each chip, which block RAM limits, and how to make one smaller."""

from collections.abc import Iterator
from typing import Any

SHIPPED = {
    "xc7z020": {"lanes": 16, "feature_lanes": 30, "sample_words": 2048, "cache_words": 49152},
    "xczu3eg": {"lanes": 32, "feature_lanes": 30, "sample_words": 4096, "cache_words": 65536},
    "xck26": {"lanes": 32, "feature_lanes": 30, "sample_words": 2048, "cache_words": 32768},
    "xczu7ev": {"lanes": 64, "feature_lanes": 30, "sample_words": 4096, "cache_words": 131072},
}


def smaller(core: Any) -> Iterator[tuple[float, dict[str, int]]]:
    """Each has half the lanes and memory of the one before, and at most half the feature lanes that ship."""
    for halvings in range(1, core.lanes.bit_length()):
        sizes = {name: getattr(core, name) >> halvings for name in ("lanes", "sample_words", "cache_words")}
        yield 0.5**halvings, {**sizes, "feature_lanes": min(core.feature_lanes, max(32 >> halvings, 2))}
