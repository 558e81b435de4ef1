"""The SVM core below its AXI shell: one command for each packet."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring

from pynq_kaf.cores.svm import KERNEL_BITS, Command, SvmCore

from ..shell import datapath_signature
from .blocks import Blocks
from .decider import add_decider
from .stages import Stages
from .trainer import add_trainer


class Datapath(wiring.Component):
    """Every command takes its packet up to `last`, whatever its length, and gives one reply."""

    def __init__(self, core: SvmCore) -> None:
        self.core = core
        super().__init__(datapath_signature(core))

    def elaborate(self, platform: Any) -> Module:
        pipe, regs, beats = Stages(), self.regs, self.i
        m = pipe.m
        blocks = Blocks(m, self.core, regs)
        engine, directory, reply = blocks.engine, blocks.directory, blocks.reply
        wiring.connect(m, reply.o, wiring.flipped(self.o))
        m.d.comb += engine.beats.p.eq(beats.p)

        train, deciding, reading_rows, read_one = Signal(), Signal(), Signal(), Signal()
        trained, outcome = add_trainer(pipe, blocks, pipe.event(train))
        add_decider(pipe, blocks, beats, reading_rows, deciding)

        index, count, turn = Signal.like(blocks.variables.index), Signal.like(regs.rows), Signal(range(3))
        command, row_ends = Signal.like(regs.command), count == regs.rows
        self._read_out(pipe, blocks, read_one, index, command == Command.READ_GRADIENTS)

        entry = beats.p.data[:KERNEL_BITS]
        m.d.comb += directory.singly.eq(command == Command.LOAD_MATRIX)

        def then(state: str) -> None:
            with m.If(beats.valid & beats.ready & beats.p.last):
                m.next = state

        def answer(value: Value | int) -> None:
            blocks.send(reply.reserve, last=1)
            blocks.send(reply.result, value=value)
            m.next = "REPLY"

        with m.FSM(name="command") as fsm:
            with m.State("IDLE"):
                m.d.sync += [command.eq(regs.command), deciding.eq(regs.command == Command.DECIDE)]
                m.d.sync += [index.eq(0), count.eq(1), turn.eq(0)]
                with m.If(beats.valid):
                    m.next = "DECODE"
                with m.Else():
                    m.d.sync += deciding.eq(0)

            with m.State("DECODE"), m.Switch(command):
                with m.Case(Command.LOAD_SAMPLES):
                    m.d.comb += directory.clear.eq(1)
                    m.next = "SAMPLES"
                with m.Case(Command.LOAD_MATRIX):
                    m.d.comb += directory.clear.eq(1)
                    m.next = "DIAGONAL"
                with m.Case(Command.LOAD_STATE):
                    m.next = "STATE"
                with m.Case(Command.DECIDE):
                    m.next = "ROWS"
                with m.Default():
                    m.next = "SKIP"

            with m.State("SAMPLES"):
                m.d.comb += [beats.ready.eq(1), engine.beats.valid.eq(beats.valid)]
                then("ACKNOWLEDGE")

            with m.State("DIAGONAL"):
                m.d.comb += [directory.open.eq(1), directory.diagonal.eq(1)]
                m.next = "MATRIX"
            with m.State("MATRIX_ROW"):
                m.d.comb += [directory.open.eq(1), directory.row.eq(index)]
                m.d.sync += [index.eq(index + 1), count.eq(1)]
                m.next = "MATRIX"
            with m.State("MATRIX"):
                m.d.comb += beats.ready.eq(1)
                blocks.send(blocks.sweeper.fill, beats.valid, values=entry.replicate(self.core.pipelines))
                m.d.sync += count.eq(count + beats.valid)
                with m.If(beats.valid & row_ends):
                    m.next = "MATRIX_ROW"
                then("ACKNOWLEDGE")

            with m.State("STATE"):
                m.d.comb += beats.ready.eq(1)
                self._load_state(pipe, blocks, index, turn)
                then("ACKNOWLEDGE")

            with m.State("ROWS"):
                m.d.comb += reading_rows.eq(1)
                then("REPLY")

            with m.State("SKIP"):  # the packet of these commands only starts them
                m.d.comb += beats.ready.eq(1)
                with m.If(command == Command.TRAIN):
                    m.d.comb += train.eq(beats.valid & beats.p.last)
                    then("TRAIN")
                with m.Else():
                    then("READ")
            with m.State("TRAIN"), m.If(trained):
                answer(outcome)
            with m.State("READ"), m.If(reply.room):
                m.d.comb += read_one.eq(1)
                blocks.send(reply.reserve, last=row_ends)
                m.d.sync += [index.eq(index + 1), count.eq(count + 1)]
                with m.If(row_ends):
                    m.next = "REPLY"

            with m.State("ACKNOWLEDGE"):
                answer(0)
            with m.State("REPLY"), m.If(reply.sent):
                m.next = "IDLE"
        m.d.comb += engine.restart.eq(fsm.ongoing("DECODE"))
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") | beats.valid)
        return pipe.finish()

    def _load_state(self, pipe: Stages, blocks: Blocks, index: Value, turn: Value) -> None:
        """Three beats for each variable: position, width and gradient."""
        value, position = self.i.p.data, Signal.like(self.i.p.data, reset_less=True)
        blocks.send(
            blocks.variables.write, self.i.valid & (turn == 1), index=index, position=position, width=value
        )
        blocks.send(blocks.sweeper.load, self.i.valid & (turn == 2), index=index, gradient=value)
        with pipe.m.If(self.i.valid):
            pipe.m.d.sync += [
                position.eq(value),
                turn.eq(Mux(turn == 2, 0, turn + 1)),
                index.eq(index + (turn == 2)),
            ]

    def _read_out(self, pipe: Stages, blocks: Blocks, wanted: Value, index: Value, gradients: Value) -> None:
        m = pipe.m
        sweeper, variables = blocks.sweeper, blocks.variables
        with m.If(wanted):
            blocks.send(sweeper.probe, index=index)
            m.d.comb += variables.index.eq(index)
        position = pipe.after(variables.variable.position, sweeper.probe_latency - variables.latency)
        with m.If(pipe.event(wanted, sweeper.probe_latency)):
            blocks.send(blocks.reply.result, value=Mux(gradients, sweeper.probed.gradient, position))
