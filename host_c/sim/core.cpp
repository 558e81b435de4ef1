#include "core.h"

#include <cstring>

#include "Vcore.h"

static_assert(sizeof(Vcore::s_axis_tdata) <= MAX_BEAT_BYTES, "the input stream is too wide");

#if VERILATOR_VERSION_INTEGER >= 5000000
struct Context : VerilatedContext {
    Context() { threads(1); }  // or Verilator starts a thread for each processor
};

struct Model {
    Context context;
    Vcore top{&context};
    ~Model() { Verilated::threadContextp(&context); }  // the members' destructors use it, in any thread
};
#else  // Ubuntu 22.04, and so the boards' own image, has Verilator 4
double sc_time_stamp() { return 0; }

struct Model {
    Vcore top;
};
#endif

void *core_new(void) {
    Model *model = new Model;
    model->top.s_axi_wstrb = 0xF;
    model->top.s_axi_bready = model->top.s_axi_rready = 1;
    model->top.s_axis_tkeep = (1u << core_beat_bytes()) - 1;
    return model;
}

void core_free(void *core) { delete static_cast<Model *>(core); }

unsigned core_beat_bytes(void) { return sizeof(Vcore::s_axis_tdata); }

void core_tick(void *core, const core_inputs *in, core_outputs *out) {
    Vcore &top = static_cast<Model *>(core)->top;
    top.aresetn = in->aresetn;
    top.s_axi_awaddr = top.s_axi_araddr = in->address;
    top.s_axi_wdata = in->wdata;
    top.s_axi_awvalid = in->awvalid;
    top.s_axi_wvalid = in->wvalid;
    top.s_axi_arvalid = in->arvalid;
    std::memcpy(&top.s_axis_tdata, in->s_tdata, sizeof top.s_axis_tdata);
    top.s_axis_tlast = in->s_tlast;
    top.s_axis_tvalid = in->s_tvalid;
    top.m_axis_tready = in->m_tready;

    top.aclk = 0;
    top.eval();
    top.aclk = 1;
    top.eval();

    out->rdata = top.s_axi_rdata;
    out->awready = top.s_axi_awready;
    out->wready = top.s_axi_wready;
    out->bvalid = top.s_axi_bvalid;
    out->arready = top.s_axi_arready;
    out->rvalid = top.s_axi_rvalid;
    out->m_tdata = top.m_axis_tdata;
    out->m_tkeep = top.m_axis_tkeep;
    out->m_tlast = top.m_axis_tlast;
    out->m_tvalid = top.m_axis_tvalid;
    out->s_tready = top.s_axis_tready;
}
