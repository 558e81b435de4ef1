/* The programmed fabric of a simulated board: a core, its DMA and their clock, which runs while the
 * host reads or writes a register. pynq_kaf/sim/fabric.py calls the `fabric_` functions. */
#include <stdlib.h>

#include "dma.h"

#define EXPORT __attribute__((visibility("default")))

enum { POWER_ON_CYCLES = 16, BUS_PATIENCE = 64, POLL_CYCLES = 2048, NO_ANSWER = -1 };

typedef struct {
    void *core;
    core_inputs in;
    core_outputs out;
    dma dma;
    uint64_t cycles;
} fabric;

static void tick(fabric *f) {
    core_outputs seen = f->out;
    core_tick(f->core, &f->in, &f->out);
    dma_tick(&f->dma, &f->in, &seen);
    f->in.awvalid &= !seen.awready;
    f->in.wvalid &= !seen.wready;
    f->in.arvalid &= !seen.arready;
    f->cycles++;
}

EXPORT fabric *fabric_new(uint8_t *memory, uint32_t base, uint32_t bytes, uint32_t length_bits) {
    fabric *f = calloc(1, sizeof *f);
    if (!f) return NULL;
    f->core = core_new();
    f->dma = (dma){.memory = memory, .memory_base = base, .memory_bytes = bytes,
                   .beat_bytes = core_beat_bytes(), .length_mask = (1u << length_bits) - 1};
    for (int n = 0; n < POWER_ON_CYCLES; n++) core_tick(f->core, &f->in, &f->out);
    f->in.aresetn = true;
    dma_power_on(&f->dma);
    return f;
}

EXPORT void fabric_free(fabric *f) {
    core_free(f->core);
    free(f);
}

EXPORT uint64_t fabric_cycles(const fabric *f) { return f->cycles; }

EXPORT void fabric_set_stalls(fabric *f, double idle, double stall, uint64_t seed) {
    f->dma.idle = idle;
    f->dma.stall = stall;
    f->dma.random = seed;
}

EXPORT void fabric_set_fault(fabric *f, dma_fault fault) {
    f->dma.fault = fault;
    f->dma.fault_struck = false;
}

EXPORT bool fabric_fault_struck(const fabric *f) { return f->dma.fault_struck; }

/* Polling a busy channel lets much time pass, so that Python's share of a long transfer is small. */
EXPORT int64_t fabric_read_dma(fabric *f, uint32_t offset) {
    int n = 0;
    do tick(f);
    while (dma_awaited(&f->dma, offset) && ++n < POLL_CYCLES);
    return dma_read(&f->dma, offset);
}

EXPORT int64_t fabric_write_dma(fabric *f, uint32_t offset, uint32_t value) {
    dma_write(&f->dma, offset, value);
    tick(f);
    return 0;
}

static int64_t await_response(fabric *f, const bool *valid) {
    for (int n = 0; n < BUS_PATIENCE; n++) {
        bool answered = *valid;
        uint32_t data = f->out.rdata;
        tick(f);
        if (answered) return data;
    }
    return NO_ANSWER;
}

EXPORT int64_t fabric_read_core(fabric *f, uint32_t offset) {
    f->in.address = offset;
    f->in.arvalid = true;
    return await_response(f, &f->out.rvalid);
}

EXPORT int64_t fabric_write_core(fabric *f, uint32_t offset, uint32_t value) {
    f->in.address = offset;
    f->in.wdata = value;
    f->in.awvalid = f->in.wvalid = true;
    return await_response(f, &f->out.bvalid);
}
