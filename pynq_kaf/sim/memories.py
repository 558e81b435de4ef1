"""Moves the initial contents of memories out of the Verilog and into one C array.

Yosys writes a statement for each word, and Verilator repeats it for each copy of the module. Compiling
those statements would take longer than compiling all the logic.
"""

import re

_BLOCK = re.compile(r"^  initial begin\n((?:    .+\[\d+\] = \d+'h[0-9a-f]+;\n)+)  end\n", re.MULTILINE)
_WORD = re.compile(r"    (.+)\[(\d+)\] = (\d+)'h([0-9a-f]+);")


def move_contents(verilog: str) -> tuple[str, str]:
    """The Verilog with loops in place of the statements, and the C that defines what the loops read."""
    pool = [0]

    def as_loop(block: re.Match[str]) -> str:
        names, addresses, widths, digits = zip(*_WORD.findall(block[1]))
        if [int(address) for address in addresses] != list(range(len(addresses))):
            return block[0]
        values, parts = [int(text, 16) for text in digits], range(-(-int(widths[0]) // 32))
        if not any(values):
            return ""  # Verilator starts all state at zero
        reads = [f'$c32("kaf_contents[", {len(pool) + part} + {len(parts)} * at, "]")' for part in parts]
        pool.extend(value >> 32 * part & 0xFFFF_FFFF for value in values for part in parts)
        loop = f"for (int at = 0; at < {len(values)}; at++)"
        return f"  initial {loop} {names[0]}[at] = {{{', '.join(reversed(reads))}}};\n"

    rewritten = _BLOCK.sub(as_loop, verilog)
    return rewritten, f"static const unsigned kaf_contents[] = {{{', '.join(map(hex, pool))}}};\n"
