"""How well the shipped filter core learns: beside the paper's design, float64 KNLMS and the simple forecasts.

python -m benchmarks.filter_accuracy [--data FOLDER]

The folder holds mg30.dat. Without it, a generated series is used.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import pynq_kaf
from pynq_kaf.datasets import channel, lorenz, mackey_glass

TRIALS = 1000


def late_error(data: tuple[np.ndarray, ...], **options: Any) -> float:
    result = pynq_kaf.run(*data, **options)
    return float(np.mean((result.predictions - result.targets)[len(data[0]) // 2 - result.first :] ** 2))


def tuned(data: tuple[np.ndarray, ...], **options: Any) -> dict[str, Any]:
    return pynq_kaf.tune(*data, trials=TRIALS, preprocess=None, backend="emulator", **options).search_.params


def against_the_paper(series: np.ndarray) -> None:
    print(f"A-priori MSE over the second half, 7 taps, best of {TRIALS:,} trials for each side")
    paper = {"core": pynq_kaf.FilterCore.paper(), "algorithm": "mdknlms", "delay": (8, 8)}
    errors = {}
    for name, options in {"the paper's design": paper, "the shipped Pynq-Z1 core": {}}.items():
        params = tuned((series,), taps=7, **options)
        errors[name] = late_error((series,), **{**options, **params}, backend="emulator")
        print(f"  {name:<26}{errors[name]:.3g}   {errors[name] / next(iter(errors.values())):.2f}")


def against_float64(series: np.ndarray) -> None:
    print("\nThe shipped core's MSE over that of float64 KNLMS with the same parameters, tuned for each eta")
    tasks: dict[str, tuple[tuple[np.ndarray, ...], dict[str, Any]]] = {
        "Mackey-Glass": ((series,), {"taps": 7}),
        "Lorenz": ((lorenz(5000),), {"taps": 7}),
        "equaliser": (channel(5000), {"taps": 3, "lag": 1}),
    }
    for name, (data, shape) in tasks.items():
        ratios = []
        for eta in (0.03, 0.1, 0.3, 0.5):
            params = tuned(data, **shape, eta=eta)
            plain = {**params, "algorithm": "knlms", "delay": None, "terms": None}
            ratio = late_error(data, **params, backend="emulator") / late_error(data, **plain, backend="cpu")
            ratios.append(f"eta {eta}: {ratio:.2f}")
        print(f"  {name:<14}", *ratios, sep="   ")


def defaults() -> None:
    print("\nWith no parameters: MSE after the warm-up, over that of repeating the last value")
    time, rng = np.arange(5000), np.random.default_rng(1)
    generated = {
        "random walk": rng.normal(size=5000).cumsum(),
        "seasonal with a trend": 0.02 * time + 3 * np.sin(time * np.pi / 6) + 0.3 * rng.normal(size=5000),
        "Lorenz": lorenz(5000, seed=1),
        "Mackey-Glass, tripled late": mackey_glass(5000, seed=1) * np.where(time > 3000, 3, 1),
    }
    for name, series in generated.items():
        cpu, core = (pynq_kaf.run(series, backend=backend) for backend in ("cpu", "emulator"))
        naive, linear = cpu.baselines.values()
        errors = {"cpu": cpu.mse, "emulator": core.mse, "linear": linear}
        print(f"  {name:<28}", *(f"{label} {mse / naive:.3g}" for label, mse in errors.items()), sep="   ")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    folder = parser.parse_args().data
    series = np.loadtxt(folder / "mg30.dat") if (folder / "mg30.dat").is_file() else mackey_glass(5000)
    defaults()
    against_float64(series)
    print()
    against_the_paper(series)


if __name__ == "__main__":
    main()
