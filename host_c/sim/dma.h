/* AXI DMA 7.1 in direct register mode, cycle by cycle, after AMD's PG021 and PG022. */
#ifndef KAF_SIM_DMA_H
#define KAF_SIM_DMA_H

#include "core.h"

#define DMA_FIFO_BEATS 4 /* what S2MM takes from the stream before it is armed */

/* In the order of DMA_FAULTS in pynq_kaf/sim/fabric.py. */
typedef enum {
    FAULT_NONE,
    FAULT_SEND_STALL,
    FAULT_RECEIVE_STALL,
    FAULT_SEND_ERROR,
    FAULT_RECEIVE_ERROR,
    FAULT_EARLY_TLAST,
    FAULT_LATE_TLAST,
    FAULT_MISSING_TLAST,
    FAULT_STUCK_RESET,
} dma_fault;

typedef struct {
    uint32_t control, status, address, length;
    uint32_t moved; /* bytes of the transfer under way */
    unsigned delay; /* cycles until Halted follows the run bit, or until a transfer's first beat */
    bool active;
} dma_channel;

typedef struct {
    uint32_t data;
    uint8_t keep;
    bool last;
} dma_beat;

typedef struct {
    uint8_t *memory;
    uint32_t memory_base, memory_bytes, beat_bytes, length_mask;

    double idle, stall; /* the chance in each cycle that MM2S pauses, and that S2MM does */
    uint64_t random;
    dma_fault fault; /* lasts until a reset */
    bool fault_struck;

    dma_channel send, receive;
    dma_beat fifo[DMA_FIFO_BEATS];
    unsigned fifo_head, fifo_count, reset_delay;
} dma;

void dma_power_on(dma *d);
uint32_t dma_read(const dma *d, uint32_t offset);
void dma_write(dma *d, uint32_t offset, uint32_t value);

/* Whether `offset` is the status register of a channel that is in mid-transfer. */
bool dma_awaited(const dma *d, uint32_t offset);

/* One clock cycle. `pins` and `seen` are as they were at the edge, and `pins` is then updated. */
void dma_tick(dma *d, core_inputs *pins, const core_outputs *seen);

#endif
