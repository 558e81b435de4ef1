"""`pynq_kaf.run()`."""

from typing import Any

from .result import Result

SVM_ALGORITHMS = ("svc", "svr", "one-class")


def run(data: Any, targets: Any = None, *, algorithm: str | None = None, **options: Any) -> Result:
    """Learn from `data`, and return the predictions, the model and its scores.

    With a filter, which is the default:

        run("flow.csv")                 forecast the series in a file; column= picks one
        run(series, taps=7, horizon=1)  row i is series[i:i+7][::-1], and its target is series[i+7]
        run(heard, sent, taps=5, lag=1) row i is heard[i:i+5][::-1], and its target is sent[i+4-1]
        run(X, y)                       one row of features for each target
        run("tx.cf32", "rx.cf32")       two files; any signal may be complex

    `algorithm` is a variant of `KNLMS`, whose other options are chosen from the data if left out. Also:

    train          Learn from this many samples, or this share, and score the rest frozen.
    constellation  Go on from the filter's own decisions instead: "bpsk", "pam4", "pam8", "qpsk", "qam16" or
                   "qam64".
    test           Other data to score on, frozen, or the pair of it and its targets.
    forecast       Steps by which to continue a series past its end, as the result's `future`.

    With "svc", "svr" or "one-class", `data` is a table or a file. The test rows are those of `test`, or else
    a seeded split. The options are the estimator's, with `test_size`, `seed`, `label` and `ignore`.

    `backend` is "auto", "cpu", "emulator", "sim" or "fpga".
    """
    if isinstance(algorithm, str):
        algorithm = algorithm.lower()
    if algorithm in SVM_ALGORITHMS:
        from .svm.task import run_svm

        return run_svm(data, targets, algorithm, **options)
    from .filters.task import run_filter

    return run_filter(data, targets, algorithm, **options)
