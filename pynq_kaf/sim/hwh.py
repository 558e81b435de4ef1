"""Writes what pynq reads of Vivado's hardware handoff file, for a simulated board."""

from xml.etree.ElementTree import Element, SubElement, tostring

from pynq_kaf.overlays.design import BlockDesign

AXI = "xilinx.com:interface:aximm:1.0"


def handoff(design: BlockDesign, mhz: float) -> str:
    """The .hwh of this design, as if it had met timing at `mhz`."""
    board, ps = design.board, design.processor
    clocks: dict[str, object] = {}
    for clock in range(4):
        clocks |= ps.clock_parameters(board.pll_mhz, board.divisor(mhz), clock)
        clocks[ps.enable_key.format(clock)] = int(clock == 0)
        clocks[ps.source_key.format(clock)] = ps.config[ps.source_key.format(0)]

    root = Element("EDKSYSTEM", VIVADOVERSION="none (simulated)")
    SubElement(root, "SYSTEMINFO", NAME="simulated")
    SubElement(root, "EXTERNALPORTS")

    def add_module(name: str, bus: str, role: str, extra: dict[str, object]) -> Element:
        cell = design.cells[name]
        kind = cell.vlnv.split(":")[2]
        module = SubElement(root, "MODULE", INSTANCE=name, FULLNAME=f"/{name}", VLNV=cell.vlnv, MODTYPE=kind)
        for key, value in {**cell.config, **extra}.items():
            SubElement(module, "PARAMETER", NAME=key, VALUE=str(value))
        SubElement(module, "BUSINTERFACE", NAME=bus, TYPE=role, VLNV=AXI)
        return module

    processor = add_module("ps", ps.control_port, "MASTER", clocks)
    processor.set("IS_PL", "FALSE")
    for mapping in design.mappings:
        if mapping.space.startswith("ps/"):
            name, bus, block = mapping.segment.split("/")
            add_module(name, bus, "SLAVE", {})
            SubElement(
                processor,
                "MEMRANGE",
                INSTANCE=name,
                ADDRESSBLOCK=block,
                MEMTYPE="REGISTER",
                BASEVALUE=hex(mapping.offset),
                HIGHVALUE=hex(mapping.offset + mapping.size - 1),
                MASTERBUSINTERFACE=ps.control_port,
                SLAVEBUSINTERFACE=bus,
            )
    return tostring(root, encoding="unicode")
