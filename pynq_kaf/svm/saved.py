"""An SVM in a model file: its flat schema, and the migration from format version 1."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import BACKENDS
from ..checks import number, one_of, whole
from ..cores.svm import SvmCore
from ..estimator import Flat, flat_params
from .cpu import KINDS, check_threads
from .estimators import SVC
from .model import MAX_DEGREE, Model, SupportVectorMachine
from .solver import Kernel

# Each name in the file, and the fitted attribute that it fills. One that a model lacks is left out.
ATTRIBUTES = {
    "features": "n_features_in_",
    "feature_names": "feature_names_in_",
    "target_name": "target_name_",
    "normal_label": "normal_label_",
    "fill": "fill_",
    "training_shape": "shape_fit_",
    "mean": "mean_",
    "scale": "scale_",
    "classes": "classes_",
    "class_weights": "class_weight_",
    "vectors": "support_vectors_",
    "vector_rows": "support_",
    "vector_counts": "n_support_",
    "coefficients": "dual_coef_",
    "iterations": "n_iter_",
    "status": "fit_status_",
    "gap": "gap_",
    "cycles": "cycles_",
    "backend": "backend_",
    "solved_by": "solved_by_",
}
DEFAULTS = dict.fromkeys(["fill", "mean", "scale", "gap", "cycles", "backend"])
KERNEL = ("kernel", "gamma", "coef0", "degree")  # as fitted, which applies to the scaled features


def export(model: SupportVectorMachine) -> Flat:
    machines = model._require_fit()
    replaced = _plain_params(model.get_params())
    if model._kernel_function is not None:
        replaced["kernel"] = model._kernel_function  # so that the save is refused
    return model._export_params(**replaced) | _flat(machines.kernel, machines.bias, vars(model))


def from_version_1(state: dict[str, Any]) -> Flat:
    flat = flat_params(_plain_params(state["params"])) | _flat(
        state["kernel"], state["bias"], state["fitted"]
    )
    if search := state["fitted"].get("search_"):
        flat["search"] = dict(zip(["params", "score", "measure", "trials", "discarded"], search))
    return flat


def _plain_params(params: dict[str, Any]) -> dict[str, Any]:
    if "random_state" in params:
        params["random_state"] = None  # it has no effect, and may be an object
    if isinstance(params.get("class_weight"), Mapping):  # JSON's keys are text, and labels need not be
        params["class_weight"] = list(params["class_weight"].items())
    return params


def _flat(kernel: Any, bias: np.ndarray, fitted: dict[str, Any]) -> Flat:
    held = {name: fitted[attribute] for name, attribute in ATTRIBUTES.items() if attribute in fitted}
    categories = list(fitted.get("categories_", {}).items())
    return {**dict(zip(KERNEL, kernel)), "bias": bias, "categories": categories, **held}


def restore(cls: type[Model], flat: Flat, backend: str | None, core: Any) -> Model:
    model = cls._restore_params(flat, backend, core, lambda fields: SvmCore(**fields))
    if isinstance(model, SVC) and isinstance(model.class_weight, list):
        model.class_weight = dict(model.class_weight)
    one_of("backend", model.backend, ("auto", *BACKENDS))
    one_of("kernel", model.kernel, KINDS)
    model._settings()
    check_threads(model.threads)
    flat = DEFAULTS | flat
    for name in ("classes", "feature_names"):
        if isinstance(flat.get(name), list):
            flat[name] = np.array(flat[name], object)
    flat["training_shape"] = tuple(flat["training_shape"])
    fitted = {attribute: flat[name] for name, attribute in ATTRIBUTES.items() if name in flat}
    fitted["categories_"] = dict(flat.get("categories", []))
    return adopt_checked(model, Kernel(*(flat[name] for name in KERNEL)), flat["bias"], fitted)


def adopt_checked(model: Model, kernel: Kernel, bias: Any, fitted: dict[str, Any]) -> Model:
    """The C library trusts a model's sizes, so one from outside is checked."""
    kernel = Kernel(
        one_of("kernel", kernel.kind, KINDS),
        number("gamma", kernel.gamma),
        number("coef0", kernel.coef0),
        whole("degree", kernel.degree, 0, MAX_DEGREE),
    )
    counts, support = fitted["n_support_"], fitted["support_"]
    size, features = len(support), whole("n_features_in_", fitted["n_features_in_"], 1)
    classes = len(fitted["classes_"]) if isinstance(model, SVC) else 1
    categories, fill = fitted["categories_"], fitted["fill_"]
    for column, words in categories.items():
        whole("the index of a text column", column, 0, features - 1)
        if not all(isinstance(word, str) for word in words):
            raise ValueError("its categories_ are not lists of words")
    width = features + sum(len(words) - 1 for words in categories.values())
    if fill is not None and (fill.shape != (width,) or fill.dtype != np.float64):
        raise ValueError(f"its fill_ is not an array of {width} numbers")
    shapes = {
        "support_vectors_": (0, 0) if kernel.kind == "precomputed" else (size, width),
        "dual_coef_": (max(classes - 1, 1), size),
        "intercept_": (max(classes * (classes - 1) // 2, 1),),
    }
    if fitted["mean_"] is not None or fitted["scale_"] is not None:
        shapes.update(mean_=(width,), scale_=(width,))
    fitted["intercept_"] = bias
    for name, shape in shapes.items():
        fitted[name] = values = np.ascontiguousarray(fitted[name], np.float64)
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"its {name} is not a finite array of shape {shape}")
    whole_counts = counts.dtype.kind == "i" and counts.shape == (classes,) and counts.min() >= 0
    if not whole_counts or sum(counts.tolist()) != size:
        raise ValueError(f"its n_support_ does not share {size} support vectors among {classes} groups")
    rows = features if kernel.kind == "precomputed" else math.inf
    if support.dtype.kind != "i" or support.ndim != 1 or not ((support >= 0) & (support < rows)).all():
        raise ValueError("its support_ is not a list of training rows")
    if fitted["scale_"] is not None and fitted["scale_"].min() <= 0:
        raise ValueError("its scale_ is not positive")
    if isinstance(model, SVC) and (classes < 2 or fitted["classes_"].ndim != 1):
        raise ValueError("its classes_ is not a list of two labels or more")
    if (
        "feature_names_in_" in fitted
        and [isinstance(name, str) for name in fitted["feature_names_in_"]] != [True] * features
    ):
        raise ValueError(f"its feature_names_in_ is not a list of {features} names")
    model._adopt(kernel, fitted.pop("intercept_"), fitted)
    return model
