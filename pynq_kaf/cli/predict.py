"""Apply a saved filter or SVM to a new file, whose columns are matched to the model's by their names.

  pynq-kaf predict model.npz new.csv --output labels.csv
  pynq-kaf predict amplifier.npz tx.cf32 --target rx.cf32 --output modelled.cf32

The predictions are scored where the file has the answers. The model's file is never changed.
"""

from argparse import ArgumentParser, Namespace

from .keywords import add_keyword_options, errors_in_options, flag, given_keywords
from .outputs import add_result_options, check_outputs, deliver

FOR_FILTERS, FOR_SVMS = {"column", "target", "constellation", "forecast"}, {"label"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [options]"
    parser.add_argument("model", metavar="MODEL", help="from --save, or from a model's save()")
    parser.add_argument("file", metavar="FILE", help="as for `pynq-kaf run`")
    add_result_options(parser)
    add_keyword_options(parser, {"backend", "core", "decimal", *FOR_FILTERS, *FOR_SVMS})


def main(args: Namespace) -> int:
    from ..modelfile import load

    keywords = given_keywords(args)
    outputs = {"--output": args.output, "--plot": args.plot}
    check_outputs(outputs, args.model, args.file, keywords.get("target"))
    with errors_in_options():
        model = load(args.model, backend=keywords.pop("backend", None), core=keywords.pop("core", None))
        is_filter = hasattr(model, "learn")
        if strays := keywords.keys() & (FOR_SVMS if is_filter else FOR_FILTERS):
            raise ValueError(
                f"{args.model} is {'a filter' if is_filter else 'an SVM'}; leave out {flag(min(strays))}"
            )
        if is_filter:
            from ..filters.task import predict_filter

            deliver(predict_filter(model, args.file, keywords.pop("target", None), **keywords), args)
        else:
            from ..svm.task import predict_file

            deliver(predict_file(model, args.file, **keywords), args)
    return 0
