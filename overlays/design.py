"""The block design of an overlay, as data. Vivado's Tcl and the simulated board's .hwh both come from it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pynq_kaf.cores.base import Core
from pynq_kaf.cores.boards import ULTRASCALE, ZYNQ_7000, Board, find_board

WINDOW_BYTES = 0x10000  # of each block's registers
DMA_LENGTH_BITS = 26


@dataclass(frozen=True, kw_only=True)
class Processor:
    """How Vivado spells the parts of one family's processing system."""

    vlnv: str
    config: dict[str, object]
    clock: str
    reset: str
    control_port: str
    memory_port: str
    port_clocks: tuple[str, str]
    memory_segment: str
    memory_bytes: int
    addresses: dict[str, int]
    port_bits_key: str
    board_ports: tuple[str, ...]  # that lead to the chip's pins
    pll_config: Callable[[int], dict[str, object]]  # given the board's PLL in MHz
    clock_name: str  # in the timing constraints
    request_key: str
    # Each of these takes a clock's number.
    mhz_key: str
    enable_key: str
    source_key: str
    divisor_key: str

    def clock_parameters(self, pll_mhz: int, divisor: int, clock: int = 0) -> dict[str, object]:
        """What a .hwh says of a clock."""
        divisors = self.divisor_key.format(clock)
        return {
            self.mhz_key.format(clock): f"{pll_mhz / divisor:.6f}",
            f"{divisors}0": divisor,
            f"{divisors}1": 1,
        }


PROCESSORS = {
    ZYNQ_7000: Processor(
        vlnv="xilinx.com:ip:processing_system7:5.5",
        config={"PCW_USE_M_AXI_GP0": 1, "PCW_USE_S_AXI_HP0": 1, "PCW_FCLK0_PERIPHERAL_CLKSRC": "IO PLL"},
        clock="FCLK_CLK0",
        reset="FCLK_RESET0_N",
        control_port="M_AXI_GP0",
        memory_port="S_AXI_HP0",
        port_clocks=("M_AXI_GP0_ACLK", "S_AXI_HP0_ACLK"),
        memory_segment="S_AXI_HP0/HP0_DDR_LOWOCM",
        memory_bytes=512 << 20,
        addresses={"dma": 0x4040_0000, "core": 0x43C0_0000},
        port_bits_key="PCW_S_AXI_HP0_DATA_WIDTH",
        board_ports=("DDR", "FIXED_IO"),
        pll_config=lambda mhz: {"PCW_CRYSTAL_PERIPHERAL_FREQMHZ": 50, "PCW_IOPLL_CTRL_FBDIV": mhz // 50},
        clock_name="clk_fpga_0",
        request_key="PCW_FPGA0_PERIPHERAL_FREQMHZ",
        mhz_key="PCW_ACT_FPGA{}_PERIPHERAL_FREQMHZ",
        enable_key="PCW_FPGA_FCLK{}_ENABLE",
        source_key="PCW_FCLK{}_PERIPHERAL_CLKSRC",
        divisor_key="PCW_FCLK{}_PERIPHERAL_DIVISOR",
    ),
    ULTRASCALE: Processor(
        vlnv="xilinx.com:ip:zynq_ultra_ps_e:3.4",
        config={
            "PSU__USE__M_AXI_GP0": 1,
            "PSU__USE__M_AXI_GP1": 0,
            "PSU__USE__M_AXI_GP2": 0,
            "PSU__USE__S_AXI_GP2": 1,
            "PSU__FPGA_PL0_ENABLE": 1,
            "PSU__CRL_APB__PL0_REF_CTRL__SRCSEL": "IOPLL",
        },
        clock="pl_clk0",
        reset="pl_resetn0",
        control_port="M_AXI_HPM0_FPD",
        memory_port="S_AXI_HP0_FPD",
        port_clocks=("maxihpm0_fpd_aclk", "saxihp0_fpd_aclk"),
        memory_segment="SAXIGP2/HP0_DDR_LOW",
        memory_bytes=2 << 30,
        addresses={"dma": 0xA000_0000, "core": 0xA001_0000},
        port_bits_key="PSU__SAXIGP2__DATA_WIDTH",
        board_ports=(),
        pll_config=lambda mhz: {
            "PSU__PSS_REF_CLK__FREQMHZ": 33.333333,
            "PSU__CRL_APB__IOPLL_CTRL__FBDIV": mhz * 6 // 100,
            "PSU__CRL_APB__IOPLL_CTRL__DIV2": 1,
        },
        clock_name="clk_pl_0",
        request_key="PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ",
        mhz_key="PSU__CRL_APB__PL{}_REF_CTRL__ACT_FREQMHZ",
        enable_key="PSU__FPGA_PL{}_ENABLE",
        source_key="PSU__CRL_APB__PL{}_REF_CTRL__SRCSEL",
        divisor_key="PSU__CRL_APB__PL{}_REF_CTRL__DIVISOR",
    ),
}


@dataclass(frozen=True)
class Cell:
    vlnv: str
    config: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class AddressMapping:
    """A segment's place in an address space. Both are paths that start with a cell's name."""

    space: str
    segment: str
    offset: int
    size: int


@dataclass(frozen=True, kw_only=True)
class BlockDesign:
    board: Board
    processor: Processor
    cells: dict[str, Cell]
    buses: list[tuple[str, str]]  # from manager to subordinate
    nets: list[list[str]]  # the first pin drives the others
    mappings: list[AddressMapping]


def block_design(core: Core) -> BlockDesign:
    """The processing system, a DMA, two interconnects, a reset and the core, all on one clock."""
    board = find_board(core.board)
    ps, port_bits = PROCESSORS[board.chip.family], board.chip.family.port_bits
    dma: dict[str, object] = {
        "c_include_sg": 0,
        "c_sg_include_stscntrl_strm": 0,
        "c_sg_length_width": DMA_LENGTH_BITS,
        "c_include_mm2s": 1,
        "c_include_s2mm": 1,
        "c_m_axi_mm2s_data_width": port_bits,
        "c_m_axis_mm2s_tdata_width": core.input_bits,
        "c_m_axi_s2mm_data_width": port_bits,
        "c_mm2s_burst_size": 64,
        "c_s2mm_burst_size": 64,
    }
    ports = {"control": ("", "S00_", "M00_", "M01_"), "memory": ("", "S00_", "S01_", "M00_")}
    clocks, resets = (
        [f"{cell}/{port}{pin}" for cell in ports for port in ports[cell]] for pin in ("ACLK", "ARESETN")
    )
    return BlockDesign(
        board=board,
        processor=ps,
        cells={
            "ps": Cell(ps.vlnv, {**ps.config, **ps.pll_config(board.pll_mhz), ps.port_bits_key: port_bits}),
            "dma": Cell("xilinx.com:ip:axi_dma:7.1", dma),
            "core": Cell(f"xilinx.com:module_ref:{core.top_module}:1.0"),
            "control": Cell("xilinx.com:ip:axi_interconnect:2.1", {"NUM_SI": 1, "NUM_MI": 2}),
            "memory": Cell("xilinx.com:ip:axi_interconnect:2.1", {"NUM_SI": 2, "NUM_MI": 1}),
            "reset": Cell("xilinx.com:ip:proc_sys_reset:5.0"),
        },
        buses=[
            (f"ps/{ps.control_port}", "control/S00_AXI"),
            ("control/M00_AXI", "dma/S_AXI_LITE"),
            ("control/M01_AXI", "core/s_axi"),
            ("dma/M_AXI_MM2S", "memory/S00_AXI"),
            ("dma/M_AXI_S2MM", "memory/S01_AXI"),
            ("memory/M00_AXI", f"ps/{ps.memory_port}"),
            ("dma/M_AXIS_MM2S", "core/s_axis"),
            ("core/m_axis", "dma/S_AXIS_S2MM"),
        ],
        nets=[
            [
                *(f"ps/{pin}" for pin in (ps.clock, *ps.port_clocks)),
                *(f"dma/{port}_aclk" for port in ("s_axi_lite", "m_axi_mm2s", "m_axi_s2mm")),
                *("core/aclk", "reset/slowest_sync_clk", *clocks),
            ],
            [f"ps/{ps.reset}", "reset/ext_reset_in"],
            ["reset/interconnect_aresetn", *resets],
            ["reset/peripheral_aresetn", "dma/axi_resetn", "core/aresetn"],
        ],
        mappings=[
            AddressMapping("ps/Data", "dma/S_AXI_LITE/Reg", ps.addresses["dma"], WINDOW_BYTES),
            AddressMapping("ps/Data", "core/s_axi/reg0", ps.addresses["core"], WINDOW_BYTES),
            AddressMapping("dma/Data_MM2S", f"ps/{ps.memory_segment}", 0, ps.memory_bytes),
            AddressMapping("dma/Data_S2MM", f"ps/{ps.memory_segment}", 0, ps.memory_bytes),
        ],
    )
