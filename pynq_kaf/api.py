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

    `algorithm` is "knlms", "dknlms", "mdknlms", "dknlms-dg", "dknlms-ct", "lms", "nlms" or "krls". The
    options are those of `KNLMS`, and any that is left out is chosen from the first rows.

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
