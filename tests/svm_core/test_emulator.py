"""The integer model against Python's own integers and against float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svm_core_cases import gram

from pynq_kaf.cores.svm import OUT_OF_RANGE, SvmCore
from pynq_kaf.svm.core.device import KernelCodes
from pynq_kaf.svm.core.emulator import Emulator
from pynq_kaf.svm.solver import Kernel

pytestmark = pytest.mark.board
TOP, KERNEL_ONE = (1 << 23) - 1, 1 << 33


def rounded(value, bits):
    return (2 * value + (1 << bits)) >> bits + 1


def kernel_matrix(codes, samples, rows):
    device, columns = Emulator(SvmCore()), []
    device.load_samples(codes, samples)
    for unit in np.eye(len(samples), dtype=np.int64):
        device.load_coefficients(unit * KERNEL_ONE)
        columns.append(device.decide(rows, 0))
    return np.column_stack(columns) / KERNEL_ONE


@pytest.mark.parametrize("features", [1, 33, 1024])
@pytest.mark.parametrize("degree", [0, 1, 2, 7, 15, None])
def test_kernel_values_are_within_a_few_codes_of_float64(features, degree):
    rng = np.random.default_rng(features)
    samples = rng.integers(-TOP, TOP + 1, (35, features), np.int32) >> rng.integers(
        3, size=(35, 1), dtype=np.int32
    )
    samples[0], samples[1] = TOP, -TOP - 1
    shift = 47 + (features - 1).bit_length()
    if degree is None:
        codes, kernel = KernelCodes(1, 0, shift - 3, 0), Kernel("rbf", np.log(2) * 2.0 ** (6 - shift))
    else:
        codes, kernel = (
            KernelCodes(0, degree, shift, KERNEL_ONE // 2),
            Kernel("poly", 2.0**-shift, 0.5, degree),
        )
    expected = gram(kernel, samples.astype(float), samples.astype(float))
    np.testing.assert_allclose(kernel_matrix(codes, samples, samples), expected, rtol=0, atol=12 / KERNEL_ONE)


@given(
    st.lists(st.tuples(st.integers(-TOP, TOP), st.integers(-(2**63), 2**63 - 1)), min_size=1, max_size=40),
    st.integers(-TOP, TOP),
    st.integers(-(2**63), 2**63 - 1),
)
def test_a_decision_is_the_exact_sum_rounded_once(terms, query, intercept):
    samples, coefficients = zip(*terms)
    device = Emulator(SvmCore())
    device.load_samples(KernelCodes(0, 1, 46, 0), np.array(samples, np.int32)[:, None])
    device.load_coefficients(np.array(coefficients, np.int64))
    exact = rounded(sum(b * rounded(x * query, 13) for x, b in terms), 33) + intercept
    assert device.decide(np.array([[query]], np.int32), intercept) == [
        exact if abs(exact) < 2**63 else OUT_OF_RANGE
    ]


@given(st.integers(1 << 8, 1 << 44), st.integers(1 << 16, KERNEL_ONE))
def test_a_step_is_near_the_gap_over_the_curvature(gap, diagonal):
    device, middle = Emulator(SvmCore()), 1 << 62
    device.load_matrix(np.eye(2, dtype=np.int64) * diagonal)
    device.load_state(np.full(2, middle), np.full(2, 2**63 - 1), np.array([gap, 0]))
    assert device.train(0, 1, False).iterations == 1
    step = int(device.positions()[0]) - middle
    assert 0.97 < step / (gap * KERNEL_ONE / (2 * diagonal)) < 1.145
    assert device.positions()[1] == middle - step
    changes = [rounded(step * diagonal, 33), rounded(-step * diagonal, 33)]
    assert device.gradients().tolist() == [gap - changes[0], -changes[1]]


def test_every_instruction_set_gives_the_same_bits():
    script = """
import hashlib, numpy as np, pynq_kaf
X, y = pynq_kaf.datasets.ionosphere()
models = [pynq_kaf.SVC(kernel=kind, C=30, backend="emulator").fit(X, y) for kind in ("poly", "rbf")]
print(hashlib.sha256(np.array([model.decision_function(X) for model in models]).tobytes()).hexdigest())
"""
    prints = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYNQ_KAF_ISA": isa})
        for isa in ("sse2", "avx2", "avx512")
    }
    assert len(prints) == 1
