"""Learn from a file: forecast its series or model a signal with a filter, or classify its rows with an SVM.

  pynq-kaf run flow.csv --forecast 24 --output forecast.csv --plot forecast.png
  pynq-kaf run weather.csv --column temperature --horizon 6 --backend sim
  pynq-kaf run tx.cf32 --target rx.cf32 --train 0.9 --save amplifier.npz
  pynq-kaf run heard.cs16 --target preamble.cf32 --constellation qam16
  pynq-kaf run wdbc.data --algorithm svc --label 2 --ignore 1

The options are the keywords of pynq_kaf.run(), so --max-size and --max_size are the same.
"""

from argparse import ArgumentParser, Namespace

from .keywords import (
    KEYWORDS,
    SVM_KEYWORDS,
    add_keyword_options,
    errors_in_options,
    flag,
    given_keywords,
    run_command,
)
from .outputs import add_result_options, check_outputs, deliver


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, plain numbers, LIBSVM, .npy, .mat, WAV, .cf32, .cs16 or SigMF"
    )
    group = add_result_options(parser)
    group.add_argument("--save", metavar="MODEL", help="save the model, for `pynq-kaf predict` or load()")
    add_keyword_options(parser, KEYWORDS)


def main(args: Namespace) -> int:
    # Imported after the arguments are parsed, so that --help does not wait for NumPy.
    from ..api import SVM_ALGORITHMS, run

    keywords = given_keywords(args)
    outputs = {"--output": args.output, "--plot": args.plot, "--save": args.save}
    check_outputs(outputs, args.file, keywords.get("target"), keywords.get("test"))
    if keywords.get("algorithm") not in SVM_ALGORITHMS and (strays := keywords.keys() & SVM_KEYWORDS):
        raise ValueError(f"{flag(min(strays))} is for an SVM; add --algorithm svc, or svr")
    with errors_in_options():
        options = dict(keywords)
        result = run(args.file, options.pop("target", None), **options)
    if args.save:
        result.model.save(args.save)
    chosen = {name: item for name, item in getattr(result, "params", {}).items() if name in KEYWORDS}
    closing = [f"Saved the model as {args.save}"] if args.save else []
    if not chosen.keys() <= keywords.keys():
        closing.insert(0, run_command(args.file, chosen | keywords))
    deliver(result, args, closing)
    return 0
