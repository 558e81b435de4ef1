#include "kaf_core.h"

kaf_status kaf_load(const kaf_bus *bus, const kaf_filter_image *filter) {
    uint32_t reply;
    for (size_t n = 0; n < sizeof filter->identity / sizeof *filter->identity; n++)
        if (bus->read(bus->context, filter->identity[n].offset) != filter->identity[n].value)
            return KAF_WRONG_CORE;

    kaf_stop(bus, filter);
    bus->write(bus->context, filter->reset, 1); /* writing the settings takes longer than it must be held */
    for (size_t n = 0; n < filter->setting_count; n++)
        bus->write(bus->context, filter->settings[n].offset, filter->settings[n].value);
    bus->write(bus->context, filter->reset, 0);
    /* A write may be posted, and the core drops its input until this one arrives. */
    bus->read(bus->context, filter->reset);

    if (bus->exchange(bus->context, filter->packet, filter->beat_count, &reply)) return KAF_BUS_FAILED;
    return reply == 0 ? KAF_OK : KAF_BUS_FAILED;
}

kaf_status kaf_start(const kaf_bus *bus, const kaf_filter_image *filter, kaf_mode mode, kaf_format format) {
    if ((unsigned)mode >= KAF_MODES || (unsigned)format >= KAF_FORMATS) return KAF_NO_SUCH_MODE;
    const uint64_t header = filter->headers[mode][format];
    if (header == UINT64_MAX) return KAF_NO_SUCH_MODE;
    bus->write(bus->context, filter->stream_header, (uint32_t)header);
    bus->write(bus->context, filter->stream_header + 4, (uint32_t)(header >> 32));
    bus->write(bus->context, filter->streaming, 1);
    bus->read(bus->context, filter->streaming); /* so that it has arrived before any record does */
    return KAF_OK;
}

void kaf_stop(const kaf_bus *bus, const kaf_filter_image *filter) {
    bus->write(bus->context, filter->streaming, 0);
}
