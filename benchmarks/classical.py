"""What an engineer would otherwise use, in NumPy: linear RLS, memory polynomials and Volterra series."""

from collections.abc import Iterable
from itertools import combinations_with_replacement, product

import numpy as np
import scipy.linalg

EDGE = 32  # rows at the start of a recording, whose older taps are not its own
RLS_TAPS = (2, 3, 4, 6, 8, 12, 14, 16, 20, 24, 26, 28)
RLS_FORGETTING = (1.0, 0.999, 0.99)


def delayed(x: np.ndarray, ages: Iterable[int]) -> np.ndarray:
    """A column x[n - age] for each age. The first and last samples stand for those beyond them."""
    return x[np.clip(np.arange(len(x))[:, None] - np.array(list(ages)), 0, len(x) - 1)]


def rls_predictions(
    x: np.ndarray, y: np.ndarray, newest: int, forgetting: Iterable[float] = RLS_FORGETTING
) -> np.ndarray:
    """A-priori predictions of y[n] from a bias and x[n - newest] back, with a column for each filter."""
    lengths, factors = map(np.array, zip(*product(RLS_TAPS, forgetting)))
    offset = y[:50].mean()
    taps = delayed((x - x[:50].mean()) / x.std(), range(newest, newest + max(RLS_TAPS)))
    rows = np.column_stack([np.ones(len(x)), taps])
    seen = np.arange(rows.shape[1]) <= lengths[:, None]
    inverse = 1e4 * seen[:, :, None] * np.eye(rows.shape[1])
    weights, predictions = np.zeros(seen.shape), np.empty((len(x), len(seen)))
    with np.errstate(all="ignore"):  # a filter that forgets too quickly may blow up, and then loses
        for n, row in enumerate(rows):
            predictions[n] = weights @ row + offset
            direction = inverse @ row
            norm = factors + direction @ row
            weights += direction * ((y[n] - predictions[n]) / norm)[:, None]
            direction /= np.sqrt(norm)[:, None]
            inverse -= direction[:, :, None] * direction[:, None, :]
            inverse /= factors[:, None, None]
    return predictions


def best_mse(predictions: np.ndarray, y: np.ndarray, start: int) -> float:
    """That of the best column from sample `start` on, picked afterwards."""
    with np.errstate(all="ignore"):
        return float(np.nanmin(np.mean((predictions[start:] - y[start:, None]) ** 2, axis=0)))


def memory_polynomial(x: np.ndarray, ages: Iterable[int], orders: int = 5) -> np.ndarray:
    """The columns x[n - age] |x[n - age]|^k, for k below `orders`."""
    ages = list(ages)
    return np.hstack([delayed(x * abs(x) ** k, ages) for k in range(orders)])


def parallel_hammerstein(x: np.ndarray, ages: Iterable[int], order: int) -> np.ndarray:
    """Every product x^q conj(x)^(p - q) of an odd order p, which also covers I/Q imbalance."""
    ages = list(ages)
    terms = (x**q * x.conj() ** (p - q) for p in range(1, order + 1, 2) for q in range(p + 1))
    return np.hstack([delayed(term, ages) for term in terms])


def volterra(linear: np.ndarray, near: np.ndarray) -> np.ndarray:
    """`linear`'s columns, a bias, and the products of `near`'s up to the third order (odd if complex)."""
    pairs = [a * b for a, b in combinations_with_replacement(near.T, 2)]
    if np.iscomplexobj(near):
        products = [pair * c.conj() for pair in pairs for c in near.T]
    else:
        products = pairs + [a * b * c for a, b, c in combinations_with_replacement(near.T, 3)]
    return np.column_stack([linear, np.ones(len(linear)), *products])


def least_squares(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weights, by the normal equations, which is the quickest way."""
    gram = columns.conj().T @ columns
    gram[np.diag_indices_from(gram)] *= 1 + 1e-11
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), columns.conj().T @ y)


def frozen(columns: np.ndarray, y: np.ndarray, train: int) -> np.ndarray:
    """Predictions for the samples after `train`, from a fit to those before."""
    return columns[train:] @ least_squares(columns[EDGE:train], y[EDGE:train])
