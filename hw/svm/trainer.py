"""TRAIN: sequential minimal optimisation, with the sweeper's two winners as the pair (i, j)."""

from amaranth import Mux, Signal, Value

from pynq_kaf.cores.svm import StopReason

from .blocks import Blocks
from .stages import Stages
from .variables import VARIABLE, Digits, NewtonStep


def add_trainer(pipe: Stages, blocks: Blocks, start: Value) -> tuple[Value, Value]:
    """Returns the pulse that ends training, and the outcome that comes with it."""
    m = pipe.m
    regs, engine, directory, sweeper = blocks.regs, blocks.engine, blocks.directory, blocks.sweeper
    i, j = sweeper.rising, sweeper.falling
    row_i, row_j = directory.lookups
    m.submodules.digits = digits = Digits()
    m.d.comb += [row_i.row.eq(i.index), row_j.row.eq(j.index), sweeper.digit.eq(digits.digit)]

    done, outcome = Signal(), Signal(StopReason)
    judged, ranked, stalled, probing_j = Signal(), Signal(), Signal(), Signal()
    wanted, diagonal = Signal.like(i.index), Signal()
    m.d.comb += engine.index.eq(wanted)
    converged, capped = _judge(pipe, blocks), pipe.register(regs.iterations == regs.limit)
    step, step_ready = _move_pair(pipe, blocks, probing_j)
    moved = pipe.register(step_ready & step.any())
    m.d.comb += digits.step.eq(Mux(step_ready, step, 0))
    m.d.sync += [
        regs.iterations.eq(Mux(start, 0, regs.iterations + moved)),
        regs.sweeps.eq(Mux(start, 1, regs.sweeps + pipe.register(sweeper.start.valid & ~start))),
    ]
    with m.If(pipe.register(step_ready)):
        m.d.sync += stalled.eq(~moved)

    def sweep(rank: int) -> None:
        blocks.send(sweeper.start, rank=rank)
        m.d.sync += [judged.eq(rank), ranked.eq(rank)]
        m.next = "SWEEP"

    def stop(reason: StopReason) -> None:
        m.d.sync += [done.eq(1), outcome.eq(reason)]
        m.next = "IDLE"

    def fetch(row: Value | None) -> None:
        m.d.sync += [wanted.eq(0 if row is None else row), diagonal.eq(row is None)]
        m.next = "OPEN_ROW"

    m.d.sync += done.eq(0)
    with m.FSM(name="trainer"):
        with m.State("IDLE"), m.If(start):
            m.d.comb += digits.load.eq(1)  # a step of zero, to find the first pair
            m.d.sync += [stalled.eq(0), regs.misses.eq(0)]
            sweep(rank=0)

        with m.State("SWEEP"), m.If(sweeper.done):
            with m.If(digits.more & ~sweeper.overflow):
                m.d.comb += digits.next.eq(1)
                sweep(rank=0)
            with m.Else():
                m.next = "LOOK_UP"

        with m.State("LOOK_UP"):
            m.next = "DISPATCH"

        with m.State("DISPATCH"):
            ranking = regs.second_order & ~ranked
            m.d.sync += [judged.eq(1), sweeper.base_a.eq(row_i.base), sweeper.base_b.eq(row_j.base)]
            with m.If(sweeper.overflow):
                stop(StopReason.OVERFLOW)
            with m.Elif(stalled):
                stop(StopReason.STALLED)
            with m.Elif(converged & ~judged):
                stop(StopReason.CONVERGED)
            with m.Elif(capped):
                stop(StopReason.CAP)
            # If row j evicts row i, row i comes back in the next slot.
            with m.Elif(~row_i.hit):
                fetch(i.index)
            with m.Elif(ranking & ~directory.has_diagonal):
                fetch(None)
            with m.Elif(ranking):
                m.d.sync += sweeper.base_b.eq(0)
                m.next = "PROBE_PIVOT"
            with m.Elif(~row_j.hit):
                fetch(j.index)
            with m.Else():
                m.next = "PROBE_I"

        with m.State("OPEN_ROW"):
            m.d.comb += [directory.open.eq(1), directory.row.eq(wanted), directory.diagonal.eq(diagonal)]
            m.d.sync += regs.misses.eq(regs.misses + 1)
            m.next = "ASK_ROW"
        with m.State("ASK_ROW"):
            m.d.comb += engine.ask.eq(1)
            m.next = "FILL_ROW"
        with m.State("FILL_ROW"):
            m.d.comb += engine.diagonal.eq(diagonal)
            blocks.send(sweeper.fill, engine.o.valid, values=engine.o.p.values)
            with m.If(engine.o.valid & engine.o.p.last):
                m.next = "LOOK_UP"

        with m.State("PROBE_PIVOT"):
            blocks.send(sweeper.probe, index=i.index)
            m.next = "RANK"
        with m.State("RANK"):
            sweep(rank=1)

        for state, winner, following in (("PROBE_I", i, "PROBE_J"), ("PROBE_J", j, "STEP")):
            with m.State(state):
                blocks.send(sweeper.probe, index=winner.index)
                m.d.comb += [blocks.variables.index.eq(winner.index), probing_j.eq(winner is j)]
                m.next = following
        with m.State("STEP"), m.If(step_ready):
            m.d.comb += digits.load.eq(1)
            sweep(rank=0)
    return done, outcome


def _judge(pipe: Stages, blocks: Blocks) -> Value:
    """Whether the winners' gap is within the tolerance, two cycles after them. Also drives the bias."""
    i, j = blocks.sweeper.rising, blocks.sweeper.falling
    highest = pipe.register(Mux(i.found, i.gradient, Mux(j.found, j.gradient, 0)))
    lowest = pipe.register(Mux(j.found, j.gradient, Mux(i.found, i.gradient, 0)))
    pipe.m.d.sync += blocks.regs.bias.eq((highest + lowest).shift_right(1))
    gap = pipe.register(i.gradient - j.gradient)
    return pipe.register(~(i.found & j.found) | (gap <= blocks.regs.tolerance))


def _move_pair(pipe: Stages, blocks: Blocks, probing_j: Value) -> tuple[Value, Value]:
    """Works out the step from the two probes, and applies it to both variables. Returns it with its pulse."""
    m = pipe.m
    sweeper, variables = blocks.sweeper, blocks.variables
    m.submodules.newton = newton = NewtonStep()
    first, second = Signal(VARIABLE, reset_less=True), Signal(VARIABLE, reset_less=True)
    for variable, age in ((first, variables.latency - 1), (second, variables.latency)):
        with m.If(pipe.after(probing_j, age)):
            m.d.sync += variable.eq(variables.variable)
    above, below = pipe.register((first.width - first.position)[:-2]), second.position[:-1]
    m.d.comb += [
        newton.a.eq(sweeper.probed.a),
        newton.b.eq(sweeper.probed.b),
        newton.gradient.eq(sweeper.probed.gradient),
        newton.room.eq(pipe.register(Mux(above < below, above, below))),
    ]

    ready = pipe.event(probing_j, sweeper.probe_latency + newton.latency)
    step = pipe.register(newton.step)
    for age, winner, variable, position in (
        (1, sweeper.rising, first, first.position + step),
        (2, sweeper.falling, second, pipe.register(second.position - step)),
    ):
        with m.If(pipe.event(ready, age)):
            blocks.send(variables.write, index=winner.index, position=position, width=variable.width)
    return newton.step, ready
