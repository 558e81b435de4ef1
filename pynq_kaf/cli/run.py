"""Learn from a file: forecast its series with a filter, or classify its rows with an SVM.

  pynq-kaf run flow.csv --output forecast.csv --plot forecast.png
  pynq-kaf run weather.csv --column temperature --horizon 6 --backend sim
  pynq-kaf run wdbc.data --algorithm svc --label 2 --ignore 1

The options are the keywords of pynq_kaf.run(), so --max-size and --max_size are the same.
"""

import json
import os
import shlex
from argparse import ArgumentParser, Namespace

from .keywords import (
    KEYWORDS,
    SVM_KEYWORDS,
    add_keyword_options,
    as_options,
    errors_in_options,
    flag,
    given_keywords,
)
from .outputs import check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, plain numbers, LIBSVM, .npy or WAV")
    group = parser.add_argument_group("results")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument(
        "--output", metavar="FILE", help="write each prediction beside its row's date or number"
    )
    group.add_argument("--plot", metavar="FILE", help="save the plots, as .png, .pdf or .svg")
    group.add_argument("--save", metavar="MODEL", help="save the model, for pynq_kaf.load()")
    add_keyword_options(parser)


def main(args: Namespace) -> int:
    # Imported after the arguments are parsed, so that --help does not wait for NumPy.
    from ..api import SVM_ALGORITHMS, run
    from ..files.writing import check_output

    check_outputs({"--output": args.output, "--plot": args.plot, "--save": args.save}, args.file)
    if args.output:
        check_output(args.output)
    keywords = given_keywords(args)
    if keywords.get("algorithm") not in SVM_ALGORITHMS and (strays := keywords.keys() & SVM_KEYWORDS):
        raise ValueError(f"{flag(min(strays))} is for an SVM; add --algorithm svc, or svr")
    with errors_in_options():
        result = run(args.file, **keywords)

    # The files come first: a reader that closes the pipe early must not cost the user them.
    if args.save:
        result.model.save(args.save)
    if args.output:
        result.write(args.output)
    if args.plot:
        result.plot(os.path.expanduser(args.plot))

    figures = result.to_dict()
    if args.json:
        print(json.dumps(figures))
        return 0
    print(result)
    chosen = {name: item for name, item in figures.get("params", {}).items() if name in KEYWORDS}
    if not chosen.keys() <= keywords.keys():
        print(f"With these parameters: pynq-kaf run {shlex.quote(args.file)} {as_options(keywords | chosen)}")
    for what, path in (("predictions", args.output), ("plots", args.plot), ("model", args.save)):
        if path:
            print(f"Saved the {what} as {path}")
    return 0
