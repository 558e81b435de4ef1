"""Search at random for the best parameters of a filter or an SVM, on the data in a file.

  pynq-kaf tune flow.csv --trials 1000 --save flow.npz
  pynq-kaf tune wdbc.data --algorithm svc --label 2 --ignore 1

A parameter that is given stays fixed. On a core, the search keeps to that core's capacity and delay.
"""

import json
from argparse import ArgumentParser, Namespace

from .keywords import KEYWORDS, add_keyword_options, errors_in_options, given_keywords, run_command
from .outputs import check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.add_argument("file", metavar="FILE", help="as for `pynq-kaf run`")
    group = parser.add_argument_group("the search (--seed seeds it)")
    group.add_argument("--trials", type=int, metavar="N", help="default: 500 for a filter and 40 for an SVM")
    group.add_argument(
        "--scoring",
        choices=["auto", "paper", "balanced_accuracy"],
        default="auto",
        help="auto: a filter's a-priori error, or with --train its frozen error, or 5 folds for an SVM; "
        "paper: 10 folds; balanced_accuracy: the mean of an SVM's recalls",
    )
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("--save", metavar="MODEL", help="save the best model, for pynq_kaf.load()")
    add_keyword_options(parser, set(KEYWORDS) - {"test", "forecast", "normal"})


def main(args: Namespace) -> int:
    from ..result import json_value
    from ..tuning import tune

    keywords = given_keywords(args)
    check_outputs({"--save": args.save}, args.file, keywords.get("target"))
    with errors_in_options():
        options = keywords | {"trials": args.trials, "scoring": args.scoring}
        model = tune(args.file, options.pop("target", None), **options)
    if args.save:
        model.save(args.save)
    search = model.search_
    if args.json:
        print(json.dumps(json_value(search._asdict())))
        return 0
    print(f"Best of {search.trials} trials ({search.discarded} failed): {search.measure} {search.score:.4g}")
    for failure in search.failures:
        print(f"  failed: {failure}")
    best = keywords | {name: item for name, item in search.params.items() if name in KEYWORDS}
    best.pop("seed", None)
    print(run_command(args.file, best))
    if args.save:
        print(f"Saved the model as {args.save}")
    return 0
