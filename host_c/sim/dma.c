#include "dma.h"

#include <string.h>

enum { DMACR = 0x00, DMASR = 0x04, ADDRESS = 0x18, LENGTH = 0x28, S2MM = 0x30 };
enum { RUN = 1, RESET = 4, CONTROL_AT_RESET = 0x10002 };
enum { HALTED = 1, IDLE = 2, INTERNAL_ERROR = 0x10, SLAVE_ERROR = 0x20, DECODE_ERROR = 0x40 };
enum { ANY_ERROR = 0x70, COMPLETION_IRQ = 0x1000, ERROR_IRQ = 0x4000 };
enum { HALT_CYCLES = 3, START_CYCLES = 16, RESET_CYCLES = 16 };

void dma_power_on(dma *d) {
    d->send = d->receive = (dma_channel){.control = CONTROL_AT_RESET, .status = HALTED};
    d->fifo_head = d->fifo_count = d->reset_delay = 0;
    d->fault = FAULT_NONE;
}

static bool happens(dma *d, double chance) {
    if (chance == 0) return false;
    d->random = d->random * 6364136223846793005u + 1442695040888963407u;
    return (d->random >> 11) * 0x1p-53 < chance;
}

static bool strikes(dma *d, dma_fault fault) {
    d->fault_struck |= d->fault == fault;
    return d->fault == fault;
}

static void fail(dma_channel *c, uint32_t error) {
    c->control &= ~RUN;
    c->status = (c->status & ~IDLE) | HALTED | error | ERROR_IRQ;
    c->active = false;
}

static void complete(dma_channel *c) {
    c->status |= IDLE | COMPLETION_IRQ;
    c->length = c->moved;
    c->active = false;
}

static void start(dma *d, dma_channel *c) {
    c->status &= ~IDLE;
    c->moved = 0;
    c->delay = START_CYCLES;
    c->active = true;
    if (c->address < d->memory_base || (uint64_t)c->address - d->memory_base + c->length > d->memory_bytes)
        fail(c, DECODE_ERROR);
}

static uint8_t *next_byte(const dma *d, const dma_channel *c) {
    return d->memory + (c->address - d->memory_base) + c->moved;
}

uint32_t dma_read(const dma *d, uint32_t offset) {
    const dma_channel *c = offset < S2MM ? &d->send : &d->receive;
    switch (offset < S2MM ? offset : offset - S2MM) {
    case DMACR: return c->control | (d->reset_delay ? RESET : 0);
    case DMASR: return c->status;
    case ADDRESS: return c->address;
    case LENGTH: return c->length;
    default: return 0;
    }
}

void dma_write(dma *d, uint32_t offset, uint32_t value) {
    dma_channel *c = offset < S2MM ? &d->send : &d->receive;
    if (d->reset_delay) return;
    switch (offset < S2MM ? offset : offset - S2MM) {
    case DMACR:
        if (value & RESET) {
            d->reset_delay = RESET_CYCLES;
        } else if (!(c->status & ANY_ERROR)) {
            if ((c->control ^ value) & RUN) c->delay = HALT_CYCLES, c->active = false;
            c->control = value | 2;
        }
        break;
    case DMASR: c->status &= ~(value & (COMPLETION_IRQ | ERROR_IRQ)); break;
    case ADDRESS:
        if (!c->active) c->address = value;
        break;
    case LENGTH:
        if (c->active || c->status & HALTED || !(value & d->length_mask)) break;
        c->length = value & d->length_mask;
        start(d, c);
    }
}

bool dma_awaited(const dma *d, uint32_t offset) {
    return (offset == DMASR && d->send.active) || (offset == S2MM + DMASR && d->receive.active);
}

/* Whether the channel may move a beat in this cycle. */
static bool advance(dma_channel *c) {
    if (c->delay && --c->delay == 0)
        c->status = c->control & RUN ? c->status & ~HALTED : (c->status & ~IDLE) | HALTED;
    return c->active && !c->delay;
}

static void tick_send(dma *d, core_inputs *pins, const core_outputs *seen) {
    dma_channel *c = &d->send;
    if (pins->s_tvalid && seen->s_tready) {
        pins->s_tvalid = false;
        if (pins->s_tlast && c->active) complete(c);
    }
    if (!advance(c) || pins->s_tvalid || happens(d, d->idle)) return;

    uint32_t left = c->length - c->moved, bytes = left < d->beat_bytes ? left : d->beat_bytes;
    if (c->moved + bytes > c->length / 2) {
        if (strikes(d, FAULT_SEND_STALL)) return;
        if (strikes(d, FAULT_SEND_ERROR)) return fail(c, SLAVE_ERROR);
    }
    memcpy(pins->s_tdata, next_byte(d, c), bytes);
    c->moved += bytes;
    pins->s_tlast = c->moved == c->length;
    pins->s_tvalid = true;
}

static void store_beat(dma *d) {
    dma_channel *c = &d->receive;
    dma_beat beat = d->fifo[d->fifo_head];
    if (beat.last || c->moved >= c->length / 2) {
        if (strikes(d, FAULT_RECEIVE_STALL)) return;
        if (strikes(d, FAULT_RECEIVE_ERROR)) return fail(c, SLAVE_ERROR);
    }
    if (beat.last && strikes(d, FAULT_LATE_TLAST)) return fail(c, INTERNAL_ERROR);
    if (beat.keep != 0xF || c->moved + sizeof beat.data > c->length) return fail(c, INTERNAL_ERROR);

    memcpy(next_byte(d, c), &beat.data, sizeof beat.data);
    c->moved += sizeof beat.data;
    d->fifo_head = (d->fifo_head + 1) % DMA_FIFO_BEATS;
    d->fifo_count--;
    if (beat.last ? !strikes(d, FAULT_MISSING_TLAST) : strikes(d, FAULT_EARLY_TLAST)) complete(c);
}

static void tick_receive(dma *d, core_inputs *pins, const core_outputs *seen) {
    if (pins->m_tready && seen->m_tvalid)
        d->fifo[(d->fifo_head + d->fifo_count++) % DMA_FIFO_BEATS] =
            (dma_beat){seen->m_tdata, seen->m_tkeep, seen->m_tlast};
    if (advance(&d->receive) && d->fifo_count) store_beat(d);
    pins->m_tready = d->fifo_count < DMA_FIFO_BEATS && !happens(d, d->stall);
}

void dma_tick(dma *d, core_inputs *pins, const core_outputs *seen) {
    if (d->reset_delay) {
        pins->s_tvalid = pins->m_tready = false;
        if (!strikes(d, FAULT_STUCK_RESET) && --d->reset_delay == 0) dma_power_on(d);
        return;
    }
    tick_send(d, pins, seen);
    tick_receive(d, pins, seen);
}
