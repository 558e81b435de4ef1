"""Writes a filter's image as C, beside the loader from host_c/export."""

import textwrap
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import numpy as np

from pynq_kaf.overlays.folders import write_folder

from ..cores.filter_state import load_packet
from ..cores.filter_stream import HEADER, pack, record_layout
from .image import StreamImage

MODES = ("learn", "decide", "frozen")  # as `kaf_mode` has them

HEADER_FILE = """\
/* A filter exported by pynq_kaf, for this core:
{core}
 *
 * Each mode takes records of these values, packed into beats from the low bits up, with no gaps:
{records}
 *
 * Each record gives the prediction of y[n]: a float32 word for each output. A complex value is I and then Q.
 */
#ifndef KAF_MODEL_H
#define KAF_MODEL_H

#include "kaf_core.h"

#define KAF_MODEL_CHANNELS {channels}
#define KAF_MODEL_OUTPUTS {outputs}

/* {conversion}
 * A value is sent as (value - offset) * factor. A prediction is word / factor + offset, as for a target. */
{factors}

/* Status registers */
{registers}

#ifdef __cplusplus
extern "C"
#else
extern
#endif
const kaf_filter_image kaf_model;

#endif
"""

SOURCE_FILE = """\
#include "kaf_model.h"

static const kaf_word settings[] = {{
{settings}
}};

static const uint64_t packet[] = {{
{packet}
}};

const kaf_filter_image kaf_model = {{
    .identity = {{{identity}}},
    .settings = settings,
    .setting_count = sizeof settings / sizeof *settings,
    .packet = packet,
    .beat_count = sizeof packet / sizeof *packet,
    .reset = {offsets[reset]:#x},
    .streaming = {offsets[streaming]:#x},
    .stream_header = {offsets[stream_header]:#x},
    .headers = {{
{headers}
    }},
}};
"""


def write_c_sources(image: StreamImage, folder: Path) -> None:
    loader = files("pynq_kaf.host_c") / "export"
    texts = {name: (loader / name).read_text() for name in ("kaf_core.h", "kaf_core.c")}
    write_folder(
        folder, {**texts, "kaf_model.h": _header(image), "kaf_model.c": _source(image)}, "kaf_model.c"
    )


def _wrapped(words: Iterable[str], indent: str) -> str:
    return textwrap.fill(", ".join(words), 108, initial_indent=indent, subsequent_indent=indent)


def _record(image: StreamImage, header: dict[str, int]) -> str:
    """Names each value of a record, such as y0[n], the first target of row n."""
    settings = image.settings
    layout = record_layout(settings.channels, settings.outputs * header.get("targets", 0))
    names = np.full(layout.width, "unused", object)
    at = f"n{image.lag:+}" if image.lag and "horizon" not in header else "n"
    names[layout.samples] = [f"x{channel}[{at}]" for channel in range(settings.channels)]
    names[layout.targets] = [f"y{output}[n]" for output in range(layout.targets.stop)]
    return ", ".join(names)


def _header(image: StreamImage) -> str:
    core, settings, conversion = image.core, image.settings, image.conversion
    arrays = {
        "SAMPLE_OFFSETS": conversion.offsets,
        "SAMPLE_FACTORS": conversion.factors,
        "TARGET_OFFSETS": conversion.target_offsets,
        "TARGET_FACTORS": conversion.target_factors,
    }
    changed = [
        f"{part.lower()}s"
        for part in ("SAMPLE", "TARGET")
        if arrays[f"{part}_OFFSETS"].any() or (arrays[f"{part}_FACTORS"] != 1).any()
    ]
    return HEADER_FILE.format(
        core=_wrapped([core.description], " *   "),
        records="\n".join(
            f" *   KAF_{mode.upper()}, after {header['lead']} that fill the taps: {_record(image, header)}"
            for mode, header in image.modes.items()
        ),
        channels=settings.channels,
        outputs=settings.outputs,
        conversion=f"Your logic must convert the {' and '.join(changed)}."
        if changed
        else "Nothing needs converting.",
        factors="\n".join(
            f"#define KAF_MODEL_{name} {{{', '.join(map(repr, values.tolist()))}}}"
            for name, values in arrays.items()
        ),
        registers="\n".join(
            f"#define KAF_REG_{r.name.upper()} {core.registers.offsets[r.name]:#x} /* {r.meaning} */"
            for r in core.registers
            if r.access == "status"
        ),
    )


def _source(image: StreamImage) -> str:
    core, registers = image.core, image.core.registers

    def headers(mode: str) -> str:
        if mode not in image.modes:
            return "UINT64_MAX, UINT64_MAX"
        return ", ".join(f"{beat:#x}" for beat in pack(HEADER, **image.modes[mode], int16=[0, 1]).tolist())

    return SOURCE_FILE.format(
        settings="\n".join(
            f"    {{{offset:#05x}, {word:#010x}}}, /* {name} */"
            for name, value in image.settings.register_values(core).items()
            for offset, word in registers.words(name, value)
        ),
        packet=_wrapped(
            (f"{beat:#018x}" for beat in load_packet(core, image.settings, image.state).tolist()), "    "
        ),
        identity=", ".join(
            f"{{{registers.offsets[name]:#x}, {registers[name].value:#x}}}"
            for name in ("identity", "version", "fingerprint")
        ),
        offsets=registers.offsets,
        headers="\n".join(f"        [KAF_{mode.upper()}] = {{{headers(mode)}}}," for mode in MODES),
    )
