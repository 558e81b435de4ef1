"""Fitted models in and out: from scikit-learn, and to LIBSVM's text format."""

import os
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np

from ..files.atomic import replacing
from .estimators import SVC, OneClassSVM
from .model import Model, SupportVectorMachine
from .saved import adopt_checked
from .solver import Kernel

SCALERS: dict[str, Callable[[Any], tuple[Any, Any]]] = {  # what each subtracts, and then divides by
    "StandardScaler": lambda s: (s.mean_ if s.with_mean else 0, s.scale_ if s.with_std else 1),
    "RobustScaler": lambda s: (s.center_ if s.with_centering else 0, s.scale_ if s.with_scaling else 1),
    "MinMaxScaler": lambda s: (-s.min_ / s.scale_, 1 / s.scale_),
    "MaxAbsScaler": lambda s: (0, s.scale_),
}
LIBSVM_TYPES = {"svc": "c_svc", "svr": "epsilon_svr", "one-class": "one_class"}
LIBSVM_KERNELS = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}


def import_sklearn(model: Model, source: Any) -> Model:
    *scalers, source = [step for _, step in getattr(source, "steps", [(None, source)])]
    scalers = [step for step in scalers if step not in (None, "passthrough")]
    classifies = isinstance(model, SVC)
    is_one_class = getattr(source, "_impl", None) == "one_class"
    wanted = hasattr(source, "classes_") == classifies and is_one_class == isinstance(model, OneClassSVM)
    if not (wanted and hasattr(source, "dual_coef_") and hasattr(source, "_gamma")):
        raise TypeError(
            f"{source!r:.60} is not a fitted sklearn.svm.{type(model).__name__}; fit it first, or from a "
            "search pass its best_estimator_"
        )
    ours = model.get_params().keys() - {"probability"}
    model.set_params(**{name: value for name, value in source.get_params().items() if name in ours})
    if callable(source.kernel):
        raise ValueError("a model with a kernel function cannot be imported; fit pynq_kaf's with that kernel")
    kernel = Kernel(source.kernel, source._gamma, source.coef0, source.degree)
    copied = [
        "support_",
        "n_support_",
        "n_iter_",
        "n_features_in_",
        "feature_names_in_",
        "shape_fit_",
        "fit_status_",
    ]
    copied += ["classes_", "class_weight_"] if classifies else []
    fitted = {name: copy(getattr(source, name)) for name in copied if hasattr(source, name)}
    for name in ("support_vectors_", "dual_coef_"):
        value = getattr(source, name)
        fitted[name] = value.toarray() if hasattr(value, "toarray") else value.copy()
    if not classifies:  # scikit-learn miscounts these after a fit on sparse rows
        fitted["n_support_"] = np.array([len(source.support_)], np.int32)
    fitted.update(mean_=None, scale_=None, gap_=None, cycles_=None, backend_=None, solved_by_="scikit-learn")
    fitted.update(categories_={}, fill_=None)
    if scalers:
        if source.kernel == "precomputed":
            raise ValueError("a precomputed kernel cannot be imported with a scaler; pass the SVM alone")
        mean, scale = _scaling(scalers, source.n_features_in_)
        fitted.update(mean_=mean, scale_=scale, support_vectors_=fitted["support_vectors_"] * scale + mean)
        if hasattr(scalers[0], "feature_names_in_"):
            fitted["feature_names_in_"] = scalers[0].feature_names_in_.copy()
        model.preprocess = "auto"
    return adopt_checked(model, kernel, source.intercept_.copy(), fitted)


def _scaling(scalers: list[Any], features: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and scale with which (x - mean) / scale does what the scalers do in turn."""
    mean, scale = np.zeros(features), np.ones(features)
    for scaler in scalers:
        kind = type(scaler).__name__
        if kind not in SCALERS or getattr(scaler, "clip", False):
            raise TypeError(
                f"{scaler!r:.60} cannot be imported: the steps before the SVM must be among "
                f"{', '.join(SCALERS)}, without clipping; pass the SVM alone, and transform the rows first"
            )
        own_mean, own_scale = SCALERS[kind](scaler)
        mean = mean + scale * own_mean
        scale = scale * own_scale
    return mean, scale


def export_libsvm(model: SupportVectorMachine, path: str | os.PathLike[str]) -> None:
    if model._require_fit().kernel.kind == "precomputed":
        raise ValueError(f"only a model with one of the kernels {', '.join(LIBSVM_KERNELS)} can be exported")
    if model.categories_:
        raise ValueError(
            "LIBSVM's files have no text columns; code them as numbers before fitting, or use save()"
        )
    range_path = os.path.expanduser(f"{os.fspath(path)}.range")
    if model.mean_ is None and os.path.exists(range_path):
        raise FileExistsError(
            f"this model has no scaling, and {range_path} would pass for it; remove that, or use another name"
        )
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in _model_lines(model))
        if model.mean_ is not None and model.scale_ is not None:
            # svm-scale maps each feature's two given values to -1 and 1, and extends that line both ways.
            ends = enumerate(zip(model.mean_ - model.scale_, model.mean_ + model.scale_), 1)
            with replacing(range_path) as ranges:
                ranges.write(
                    "".join(["x\n-1 1\n", *(f"{k} {_numbers(pair)}\n" for k, pair in ends)]).encode()
                )


def _model_lines(model: SupportVectorMachine) -> Iterator[str]:
    machines, kernel = model._machines, model._machines.kernel
    classes = model.classes_ if isinstance(model, SVC) else None
    # LIBSVM's values are positive for a pair's first class. With two classes, ours are for the second.
    sign = -1 if classes is not None and len(classes) == 2 else 1
    yield f"svm_type {LIBSVM_TYPES[model._algorithm]}"
    yield f"kernel_type {LIBSVM_KERNELS[kernel.kind]}"
    yield from (f"degree {kernel.degree}", f"gamma {kernel.gamma!r}", f"coef0 {kernel.coef0!r}")
    yield f"nr_class {2 if classes is None else len(classes)}"
    yield f"total_sv {len(machines.vectors)}"
    yield f"rho {_numbers(-sign * machines.bias)}"
    if classes is not None:
        integers = classes.dtype.kind in "iuf" and all(
            c == int(c) and abs(c) < 2**31 for c in classes.tolist()
        )
        yield f"label {_numbers(classes if integers else range(len(classes)))}"
        yield f"nr_sv {_numbers(model.n_support_)}"
    yield "SV"
    for coef, vector in zip(sign * machines.coef.T, machines.vectors):
        yield " ".join([_numbers(coef), *(f"{k}:{x!r}" for k, x in enumerate(vector.tolist(), 1) if x)])


def _numbers(values: Iterable[Any]) -> str:
    return " ".join(f"{value:.17g}" for value in values)
