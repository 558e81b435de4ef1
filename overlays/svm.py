"""The sizes of the SVM core on each board. Block RAM is what limits both."""

SHIPPED = {
    "pynq-z1": {"lanes": 16, "feature_lanes": 36, "sample_words": 2048, "cache_words": 49152},
    "ultra96": {"lanes": 32, "feature_lanes": 36, "sample_words": 4096, "cache_words": 65536},
}
