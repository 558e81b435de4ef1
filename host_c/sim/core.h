/* The pins of a core. core.cpp connects them to the model that Verilator makes of its Verilog. */
#ifndef KAF_SIM_CORE_H
#define KAF_SIM_CORE_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_BEAT_BYTES 16

typedef struct {
    bool aresetn;
    uint32_t address, wdata;
    bool awvalid, wvalid, arvalid;
    uint8_t s_tdata[MAX_BEAT_BYTES];
    bool s_tlast, s_tvalid, m_tready;
} core_inputs;

typedef struct {
    uint32_t rdata;
    bool awready, wready, bvalid, arready, rvalid;
    uint32_t m_tdata;
    uint8_t m_tkeep;
    bool m_tlast, m_tvalid, s_tready;
} core_outputs;

#ifdef __cplusplus
extern "C" {
#endif

void *core_new(void);
void core_free(void *core);
unsigned core_beat_bytes(void);

/* One clock cycle. A core's outputs depend on its registers alone, so they hold until the next call. */
void core_tick(void *core, const core_inputs *in, core_outputs *out);

#ifdef __cplusplus
}
#endif
#endif
