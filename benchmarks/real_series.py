"""Forecasts of a dozen real series with no parameters: the MSE over that of the best linear RLS filter.

    python -m benchmarks.real_series [--half tuning|unseen] [--columns cpu,emulator]

The RLS filter is picked afterwards from 36: 2 to 28 taps and a bias, at three rates of forgetting. The
automatic choices were developed on the "tuning" half alone. The series ship with vega_datasets, statsmodels
and pmdarima.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pmdarima.datasets
from statsmodels.datasets import co2, elec_equip, elnino
from vega_datasets import local_data

from .scoreboard import COLUMNS, Online


def vega(name: str, column: str) -> Any:
    return local_data(name)[column]


HALVES: dict[str, dict[str, Callable[[], Any]]] = {
    "tuning": {
        "Seattle's temperature, hourly": partial(vega, "seattle-temps", "temp"),
        "England's electricity demand, half-hourly": pmdarima.datasets.load_taylor,
        "Seattle's highest temperature, daily": partial(vega, "seattle-weather", "temp_max"),
        "Seattle's wind, daily": partial(vega, "seattle-weather", "wind"),
        "Sunspots, monthly": pmdarima.datasets.load_sunspots,
        "Electrical equipment orders, monthly": lambda: elec_equip.load().data,
    },
    "unseen": {
        "San Francisco's temperature, hourly": partial(vega, "sf-temps", "temp"),
        "Seattle's lowest temperature, daily": partial(vega, "seattle-weather", "temp_min"),
        "Seattle's rain, daily": partial(vega, "seattle-weather", "precipitation"),
        "Microsoft's traded volume, daily": lambda: pmdarima.datasets.load_msft()["Volume"],
        "CO2 at Mauna Loa, weekly": lambda: co2.load().data.dropna(),
        "Pacific surface temperature, monthly": lambda: elnino.load().data.iloc[:, 1:],
    },
}


def load(half: str) -> dict[str, Online]:
    return {name: Online(np.asarray(read(), float).ravel()) for name, read in HALVES[half].items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--half", choices=HALVES, help="default: both")
    parser.add_argument("--columns", default="cpu,emulator", help="default: %(default)s")
    args = parser.parse_args()
    columns = [column for column in args.columns.split(",") if column]
    print("| " + " | ".join(["Series", "Half", "Samples", *columns, "RLS over repeat-last-value"]) + " |")
    print("| --- | --- | " + "--: | " * (len(columns) + 1) + "--: |")
    for half in [args.half] if args.half else HALVES:
        for name, task in load(half).items():
            rls = task.peers()["linear RLS"]
            ratios = [f"{task.ours(**COLUMNS[column]) / rls:.2f}" for column in columns]
            print(
                "| " + " | ".join([name, half, f"{len(task.x):,}", *ratios, f"{rls:.3f}"]) + " |", flush=True
            )


if __name__ == "__main__":
    main()
