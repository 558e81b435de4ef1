"""`run()`'s keywords as options, and back again."""

import re
import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def value(text: str) -> Any:
    """A number, None, a truth value, a word, or a tuple of them between commas."""
    text = text.strip()
    if "," in text or text.startswith("["):
        return tuple(value(part) for part in text.strip("()[]").split(",") if part.strip())
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"none": None, "true": True, "false": False}.get(text.lower(), text.lower())


def columns(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def positions(text: str) -> Any:
    return value(text + ",")


# For each group of options: the keyword, its parser, its value's name in the help, and the help.
GROUPS: dict[str, list[tuple[str, Callable[[str], Any], str, str]]] = {
    "what to run": [
        (
            "algorithm",
            value,
            "NAME",
            "knlms, dknlms, mdknlms, dknlms-dg, dknlms-ct, lms, nlms, krls, krls-t, svc, svr or one-class "
            "(default: the most accurate filter that the back end runs at full rate)",
        ),
        ("backend", value, "NAME", "auto (the default), cpu, emulator, sim or fpga"),
        ("core", value, "BOARD", "whose shipped core the last three use, such as pynq-z1 or kv260"),
        ("preprocess", value, "MODE", "auto (the default), or none for the textbook algorithm"),
    ],
    "other files, and what to do after learning": [
        ("target", str, "FILE", "a filter's targets; the first file then holds its inputs"),
        (
            "train",
            value,
            "N",
            "a filter learns from this many rows, or this share, and is scored on the rest",
        ),
        ("test", str, "FILE", "learn from all of the first file, and score on this one"),
        ("constellation", value, "NAME", "go on from decisions: bpsk, pam4, pam8, qpsk, qam16 or qam64"),
        ("forecast", value, "N", "continue the series N steps past its end; --output gives them their dates"),
    ],
    "the file's columns, by name or by position from 1": [
        ("column", str, "COLUMN", "the series for a filter to predict"),
        ("inputs", columns, "A,B", "other channels for the filter to look at"),
        ("label", str, "COLUMN", "what an SVM is to predict"),
        ("ignore", columns, "A,B", "columns that are not an SVM's features, such as an ID"),
        ("decimal", str, "MARK", "'.' or ',', for a file in which 1,234 could mean two things"),
    ],
    "kernel": [
        ("kernel", value, "NAME", "rbf (the default), poly or linear; for a filter also laplacian"),
        ("gamma", value, "X", "rbf is exp(-gamma * |x - z|^2); for an SVM also scale or auto"),
        ("degree", value, "N", "the power of poly"),
        ("coef0", value, "X", "the constant in poly"),
    ],
    "filters (the row, the kernel and the step are chosen from the data if left out)": [
        ("taps", value, "N", "samples of each channel in a row"),
        ("kernel_taps", positions, "I,J", "the positions in the row that the kernel sees; 0 is the newest"),
        ("linear", value, "BOOL", "whether the filter has a linear weight for each tap"),
        ("horizon", value, "N", "how many samples ahead to predict (default: 1)"),
        ("lag", value, "N", "estimate the column from the inputs alone, N samples behind the newest"),
        ("eta", value, "X", "the step size"),
        ("eps", value, "X", "the regulariser of the step's normalisation"),
        ("mu0", value, "X", "a row enters the dictionary when all its kernel values are below this"),
        ("max_size", value, "N", "the dictionary's limit"),
        ("delay", value, "D[,D]", "one delay for dknlms; dictionary,weights for the other delayed variants"),
        ("terms", value, "TERMS", "for dknlms-ct: exact, coarse, or a list such as 1,2,3 or [1]"),
        (
            "nu",
            value,
            "X",
            "the admission threshold of krls, the noise of krls-t, or one-class's outlier share",
        ),
        ("forgetting", value, "X", "how much krls-t keeps from one row to the next (default: 1)"),
        ("warmup", value, "N", "rows that guide the choices and are not scored (default: up to 500)"),
        ("dtype", value, "TYPE", "the arithmetic of cpu: float32 or float64"),
    ],
    "SVMs": [
        ("C", value, "X", "the cost of an error (default: 1)"),
        ("epsilon", value, "X", "for svr, the largest error that costs nothing"),
        ("normal", str, "LABEL", "for one-class, the label of the rows to learn from"),
        ("class_weight", value, "balanced", "weigh each class by the inverse of its count"),
        ("tol", value, "X", "the solver's tolerance"),
        ("max_iter", value, "N", "the solver's limit of iterations"),
        ("cache_size", value, "MB", "the kernel cache of cpu"),
        ("threads", value, "N", "the threads of cpu"),
        ("shrinking", value, "BOOL", "whether cpu sets settled rows aside (default: true)"),
        ("second_order", value, "BOOL", "second-order selection of each pair (default: true)"),
        ("test_size", value, "X", "the share or the number of rows held out for the test (default: 0.3)"),
        ("seed", value, "N", "the seed of that split (default: 0)"),
    ],
}
KEYWORDS = [keyword for group in GROUPS.values() for keyword, *_ in group]
SVM_KEYWORDS = {"label", "ignore", *(keyword for keyword, *_ in GROUPS["SVMs"])}


def add_keyword_options(parser: ArgumentParser, wanted: Collection[str]) -> None:
    for title, options in GROUPS.items():
        group = parser.add_argument_group(title)
        for keyword, convert, metavar, text in (option for option in options if option[0] in wanted):
            action = "extend" if convert is columns else "store"
            group.add_argument(
                flag(keyword), action=action, type=convert, default=SUPPRESS, metavar=metavar, help=text
            )


def given_keywords(args: Namespace) -> dict[str, Any]:
    """Only those that the user typed, so that the defaults stay `run()`'s own."""
    return {keyword: getattr(args, keyword) for keyword in KEYWORDS if keyword in args}


def as_options(keywords: dict[str, Any]) -> str:
    """Keywords as they are typed in a shell."""
    words = []
    for keyword, item in keywords.items():
        text = str(item)
        if isinstance(item, list | tuple):
            text = ",".join(map(str, item)) + "," * (keyword == "terms" and len(item) == 1)
        words.append(flag(keyword) + ("=" if text.startswith("-") else " ") + shlex.quote(text))
    return " ".join(words)


def run_command(file: str, keywords: dict[str, Any]) -> str:
    return f"With these parameters: pynq-kaf run {shlex.quote(file)} {as_options(keywords)}"


@contextmanager
def errors_in_options() -> Iterator[None]:
    """Respells the advice in an error: "pass column=3" becomes "pass --column 3"."""

    def respell(match: re.Match[str]) -> str:
        return flag(match[1]) + (" ''" if match[2] == "[]" else " " * bool(match[2]) + (match[2] or ""))

    try:
        yield
    except Exception as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            advice = rf"(?<!\S)({'|'.join(KEYWORDS)})=(\[\]|[\w'\x22(])?"
            error.args = (re.sub(advice, respell, error.args[0]),)
        raise


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")
