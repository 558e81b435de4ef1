"""Write C sources that load a saved filter into a core in your own design, and start it streaming.

  pynq-kaf build --board kv260 --ip kaf_ip
  pynq-kaf export model.npz firmware --board kv260

Name the core as you did for `build`. Left out, it is the one that the filter was saved with.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..export import stream_image, write_c_sources
from ..filters.estimator import KNLMS
from ..modelfile import load
from .core_options import add_size_options, chosen_core


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a filter saved by `run --save` or `KNLMS.save()`")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="new, empty, or an earlier export")
    add_size_options(parser)


def main(args: Namespace) -> int:
    if not isinstance(load(args.model, backend="cpu"), KNLMS):
        raise ValueError(f"{args.model} holds an SVM, and only a filter can stream; use `pynq-kaf predict`")
    core = chosen_core(args, "filter") if args.board or args.set or args.paper else None
    image = stream_image(load(args.model, backend="emulator", core=core))
    write_c_sources(image, args.folder)
    print(
        f"Wrote {args.folder}, for the core with fingerprint {image.core.fingerprint:08x}. "
        "kaf_model.h describes the stream, and kaf_core.h the calls."
    )
    return 0
