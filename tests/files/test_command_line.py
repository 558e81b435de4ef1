import csv
import inspect
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf import api, cli, datasets
from pynq_kaf.cli.keywords import KEYWORDS
from pynq_kaf.files import write_columns

SERIES = datasets.mackey_glass(800)
DAYS = np.datetime_as_string(np.datetime64("2020-01-01") + np.arange(len(SERIES)))
PNG = b"\x89PNG"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds flow.csv, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    write_columns("flow.csv", {"day": DAYS, "flow": SERIES})
    return lambda line: (cli.main(shlex.split(line)), *capsys.readouterr())


def test_options_are_the_keywords(command):
    options = "--taps 4 --gamma 2 --eta .3 --mu0 0.8 --delay 2,3 --preprocess None --algorithm MDKNLMS"
    keywords = {"taps": 4, "gamma": 2, "eta": 0.3, "mu0": 0.8, "delay": (2, 3), "preprocess": None}
    expected = pynq_kaf.run(SERIES, algorithm="mdknlms", max_size=9, **keywords)
    for spelling in ("--max-size 9", "--max_size=9"):
        status, output, _ = command(f"run flow.csv {options} {spelling} --json")
        assert (status, json.loads(output)["mse"], json.loads(output)["size"]) == (0, expected.mse, 9)


def test_every_parameter_of_the_filter_has_an_option():
    assert set(inspect.signature(pynq_kaf.KNLMS).parameters) - set(KEYWORDS) == {"variant"}


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_printed_command_has_the_chosen_parameters(command, backend):
    first = json.loads(command(f"run flow.csv --backend {backend} --json")[1])
    printed = command(f"run flow.csv --backend {backend}")[1].rpartition("pynq-kaf ")[2]
    again = json.loads(command(printed + " --json")[1])
    assert "--gamma" in printed and again["params"] | {"max_size": 0} == first["params"] | {"max_size": 0}
    assert again["mse"] == pytest.approx(first["mse"], rel=0.25)  # the first run chose twice


def test_results_are_saved_beside_their_dates(command, tmp_path):
    write_columns("flow.csv", {"day": DAYS[::-1], "flow": SERIES[::-1]})
    status, output, _ = command("run flow.csv --output out.csv --plot out.png --save model.npz")
    assert status == 0 and "newest first" in output
    expected = pynq_kaf.run(SERIES)
    with open("out.csv") as file:
        header, *rows = csv.reader(file)
    assert (header, [row[0] for row in rows]) == (["day", "flow", "prediction"], DAYS.tolist())
    assert [float(cell) for cell in rows[-1][1:]] == [SERIES[-1], expected.predictions[-1]]
    assert pynq_kaf.load("model.npz").weights_.tolist() == expected.model.weights_.tolist()
    assert (tmp_path / "out.png").read_bytes().startswith(PNG)


def test_a_table_is_classified(command):
    features, labels = datasets.wdbc()
    numbers = np.random.default_rng(0).permutation(len(labels)) + 9000
    write_columns(
        "table.csv", {"case": numbers, "kind": labels, **{f"x{i}": x for i, x in enumerate(features.T)}}
    )
    assert "leave it out with --ignore 1 " in command("run table.csv --algorithm svc")[2]
    status, output, _ = command("run table.csv --algorithm svc --ignore CASE --C 2 --json --output out.csv")
    expected = pynq_kaf.run(features, labels, algorithm="svc", C=2)
    assert status == 0 and json.loads(output)["accuracy"] == expected.accuracy > 0.95
    with open("out.csv") as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == expected.predictions.tolist()


@pytest.mark.parametrize(
    "options, message",
    [
        ("--output ./flow.csv", "would overwrite the input"),
        ("--save link", "would overwrite the input"),
        ("--output a.npy --save a.npy", "both name a.npy"),
        ("--output nowhere/a.csv", "no folder nowhere"),
        ("--output .", "name of a file"),
        ("--output a.xlsx --save a.npz", "as .xlsx"),
        ("--plot flow", "end the name in"),
        ("--column rain", "set --column to a name"),
        ("--label 2", "add --algorithm svc"),
        ("--taps many", "taps is 'many'"),
        ("--backend gpu", "backend is 'gpu'"),
    ],
)
def test_a_bad_request_is_one_line_and_changes_nothing(command, tmp_path, options, message):
    (tmp_path / "link").symlink_to("flow.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, errors = command(f"run flow.csv {options}")
    assert (status, output, errors.count("\n")) == (2, "", 1) and message in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "error, status, line",
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (pynq_kaf.HardwareError("the DMA stalled"), 1, "the DMA stalled"),
        (pynq_kaf.DivergenceError("try eta=0.1"), 1, "try --eta 0.1"),
        (pynq_kaf.BackendError("no Verilator"), 3, "no Verilator"),
        (FileNotFoundError(2, "No such file", "a.csv"), 2, "a.csv: No such file"),
    ],
)
def test_each_failure_has_its_exit_status(command, monkeypatch, error, status, line):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(api, "run", fail)
    assert command("run flow.csv") == (status, "", f"pynq-kaf: {line}\n")


@pytest.mark.parametrize(
    "line, unwanted", [("run --help", "numpy"), ("run flow.csv", "matplotlib|scipy|amaranth|pynq|pandas")]
)
def test_a_command_imports_only_what_it_needs(command, line, unwanted):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pynq_kaf", *line.split()], capture_output=True, text=True
    )
    imported = {row.rpartition("|")[2].strip() for row in process.stderr.splitlines()}
    assert process.returncode == 0 and "argparse" in imported
    assert not imported & set(unwanted.split("|"))


def test_the_demo_without_gateware_claims_no_check(command, tmp_path):
    status, output, _ = command("demo --backend emulator")
    assert status == 0 and "nothing to check" in output and "bit for bit" not in output
    assert (tmp_path / "pynq-kaf-demo.png").read_bytes().startswith(PNG)


def test_the_demo_fails_on_one_wrong_bit(command, monkeypatch):
    def faulty_board(series, backend, run=api.run, **options):
        result = run(series, backend="emulator", **options)
        if backend == "sim":
            result.predictions[-1] = np.nextafter(result.predictions[-1], 9)
        return result

    monkeypatch.setattr(api, "run", faulty_board)
    status, _, errors = command("demo")
    assert status == 1 and "differ in their predictions" in errors


def test_the_demo_checks_the_simulated_board(command, tmp_path):
    status, output, errors = command("demo --json")
    assert status == 0, errors
    figures = json.loads(output)
    assert (figures["backend"], figures["checked_against_emulator"]) == ("sim", True)
    assert figures["cycles"] >= figures["rows"] - figures["warmup"]
    assert figures["mse"] < 0.1 * figures["baselines"]["repeat-last-value"]
    assert (tmp_path / "pynq-kaf-demo.png").read_bytes().startswith(PNG)


def test_a_switch_is_true_or_false(tmp_path, capsys):
    table = tmp_path / "table.txt"
    table.write_text("1 1:0.5\n2 1:1.5\n1 1:0.25\n2 1:2.5\n")
    assert cli.main(["run", str(table), "--algorithm", "svc", "--shrinking", "no"])
    assert "shrinking is 'no'" in capsys.readouterr().err


def test_advice_in_double_quotes_is_respelled_as_an_option(command, tmp_path):
    np.savetxt(tmp_path / "wave.txt", np.sin(np.arange(100)))
    status, _, errors = command("run wave.txt --backend fpga")
    assert status == 3
    assert '--backend "fpga" needs' in errors
    assert '--backend "emulator"' in errors


def read_rows(path):
    with open(path) as file:
        return list(csv.reader(file))[1:]


def test_a_forecast_is_written_with_its_dates(command):
    status, output, _ = command("run flow.csv --forecast 3 --output out.csv")
    rows = read_rows("out.csv")[len(SERIES) :]
    assert status == 0 and "3 steps past the end" in output
    assert [row[:2] for row in rows] == [[f"2022-03-{day}", ""] for day in (11, 12, 13)]
    assert [float(row[2]) for row in rows] == pynq_kaf.run(SERIES).model.forecast(3).tolist()


def test_predictions_on_standard_output_come_alone(command, tmp_path):
    (tmp_path / "log").write_text("before\n")
    for name in ("-", "/dev/stdout"):
        line = f"{sys.executable} -m pynq_kaf run - --output {name} < flow.csv >> log"
        assert "MSE" in subprocess.run(line, shell=True, capture_output=True, text=True).stderr
    lines = (tmp_path / "log").read_text().splitlines()
    assert lines[:2] == ["before", "day,flow,prediction"] and len(lines) == 1 + 2 * 801


@pytest.mark.parametrize("lag", ["", "--lag 2", "--lag=-1"])
def test_a_saved_filter_reads_a_new_file_by_its_columns_names(command, lag):
    rain, wind = np.random.default_rng(0).normal(size=(2, 1100))
    columns = {"flow": np.roll(rain, 1) - 2 * np.roll(wind, 2), "rain": rain, "wind": wind}
    write_columns("old.csv", {name: values[:800] for name, values in columns.items()})
    write_columns("new.csv", {name: values[900:] for name, values in reversed(columns.items())})
    first = f"run old.csv --column flow --inputs rain,wind --taps 6 {lag}"
    tested = json.loads(command(f"{first} --test new.csv --save model.npz --json")[1])
    assert command("predict model.npz new.csv --output out.csv")[0] == 0
    predicted = np.array([float(row[-1] or "nan") for row in read_rows("out.csv")])
    assert np.isnan(predicted[:3]).all() and np.isfinite(predicted[6:-2]).all()
    assert tested["mse"] == pytest.approx(np.nanmean((predicted - columns["flow"][900:]) ** 2), abs=1e-9)
    assert tested["mse"] < 1e-3
    status, _, errors = command("predict model.npz flow.csv")
    assert status == 2 and "rain" in errors


def test_a_filter_that_was_fitted_to_arrays_predicts_the_right_rows(command):
    x = np.random.default_rng(0).normal(size=300)
    pynq_kaf.KNLMS(taps=2, lag=3).fit(x, np.roll(x, -3)).save("model.npz")
    np.save("x.npy", x[:20])
    assert command("predict model.npz x.npy --output out.npy")[0] == 0
    np.testing.assert_allclose(np.load("out.npy")["prediction"], [*x[3:20], *[np.nan] * 3], atol=1e-2)


def test_a_link_is_equalised_from_its_files(command):
    heard, sent = datasets.qam16_link(6000)
    heard.astype(np.complex64).tofile("heard.cf32")
    write_columns("preamble.csv", {"I": sent[:2000].real, "Q": sent[:2000].imag})
    status, output, _ = command("run heard.cf32 --target preamble.csv --constellation qam16 --save model.npz")
    assert status == 0 and "held" in output
    np.save("sent.npy", sent)
    figures = json.loads(
        command("predict model.npz heard.cf32 --constellation qam16 --target sent.npy --json")[1]
    )
    assert figures["symbol_error_rate"] < 2e-3 and figures["evm"] < 0.1


def test_a_saved_svm_labels_a_new_file(command):
    features, labels = datasets.wdbc()
    columns = {f"x{i}": x for i, x in enumerate(features.T)}
    write_columns("old.csv", {"kind": labels[:400], **{name: x[:400] for name, x in columns.items()}})
    write_columns("new.csv", {name: x[400:] for name, x in reversed(columns.items())})
    assert command("run old.csv --algorithm svc --test new.csv --save model.npz --output tested.csv")[0] == 0
    assert command("predict model.npz new.csv --output out.csv --backend emulator")[0] == 0
    for path in ("tested.csv", "out.csv"):
        assert np.mean([row[-1] for row in read_rows(path)] == labels[400:]) > 0.96
    assert "is an SVM; leave out --forecast" in command("predict model.npz new.csv --forecast 3")[2]
    assert "would overwrite" in command("predict model.npz new.csv --output model.npz")[2]
