// A user's design, with no Python: it loads the exported filter, and streams a file of beats through the core.
//     bench MODE FORMAT CLOCKS_PER_BEAT BEATS_FILE WORDS_FILE
// The source is a converter, which cannot wait. It prints the clocks for which it had to, the pauses in the
// output, the clocks from the last beat to its first word, and the latency that the core states.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "Vkaf_filter.h"
#include "kaf_model.h"

static Vkaf_filter *core;
static std::vector<uint32_t> words;
static std::vector<long> word_times;
static long now;
static bool ended;

static void tick() {
    if (core->m_axis_tvalid) {
        words.push_back(core->m_axis_tdata);
        word_times.push_back(now);
        ended |= core->m_axis_tlast;
    }
    core->aclk = 0;
    core->eval();
    core->aclk = 1;
    core->eval();
    if (++now > 10000000) exit(9);
}

static uint32_t read_register(void *, uint32_t offset) {
    core->s_axi_araddr = offset;
    while (!core->s_axi_arready) tick();
    core->s_axi_arvalid = 1;
    tick();
    core->s_axi_arvalid = 0;
    while (!core->s_axi_rvalid) tick();
    uint32_t value = core->s_axi_rdata;
    tick();
    return value;
}

static void write_register(void *, uint32_t offset, uint32_t value) {
    core->s_axi_awaddr = offset;
    core->s_axi_wdata = value;
    while (!core->s_axi_awready || !core->s_axi_wready) tick();
    core->s_axi_awvalid = core->s_axi_wvalid = 1;
    tick();
    core->s_axi_awvalid = core->s_axi_wvalid = 0;
    while (!core->s_axi_bvalid) tick();
    tick();
}

// Returns the clocks for which the beat had to wait.
static long send(uint64_t beat, bool last) {
    long began = now;
    core->s_axis_tdata = beat;
    core->s_axis_tlast = last;
    core->s_axis_tvalid = 1;
    while (!core->s_axis_tready) tick();
    tick();
    core->s_axis_tvalid = 0;
    return now - began - 1;
}

static int exchange(void *, const uint64_t *beats, size_t count, uint32_t *reply) {
    for (size_t n = 0; n < count; n++) send(beats[n], n + 1 == count);
    while (!ended) tick();
    *reply = words.back();
    int failed = words.size() != 1;
    words.clear();
    word_times.clear();
    ended = false;
    return failed;
}

int main(int, char **argv) {
    core = new Vkaf_filter;
    core->s_axi_wstrb = 0xF;
    core->s_axi_bready = core->s_axi_rready = core->m_axis_tready = 1;
    for (int n = 0; n < 16; n++) tick();
    core->aresetn = 1;

    const kaf_bus bus = {nullptr, read_register, write_register, exchange};
    if (kaf_status status = kaf_load(&bus, &kaf_model)) return status;
    if (kaf_status status = kaf_start(&bus, &kaf_model, kaf_mode(atoi(argv[1])), kaf_format(atoi(argv[2]))))
        return status;

    FILE *source = fopen(argv[4], "rb"), *sink = fopen(argv[5], "wb");
    long stalls = 0, period = atoi(argv[3]), last_beat = 0;
    for (uint64_t beat; fread(&beat, sizeof beat, 1, source);) {
        last_beat = now;
        stalls += send(beat, false);
        for (long n = 1; n < period; n++) tick();
    }
    for (int n = 0; n < 1000; n++) tick();
    long latency = word_times[words.size() - KAF_MODEL_OUTPUTS] - last_beat, pauses = 0;
    for (size_t n = 1; n < words.size(); n++) pauses += word_times[n] != word_times[n - 1] + 1;
    fwrite(words.data(), sizeof words[0], words.size(), sink);
    fclose(sink);

    kaf_stop(&bus, &kaf_model);
    while (!ended) tick();
    printf("%ld %ld %ld %u\n", stalls, pauses, latency, read_register(nullptr, KAF_REG_STREAM_LATENCY));
}
