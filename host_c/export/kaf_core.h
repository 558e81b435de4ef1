/* Loads an exported filter into a pynq_kaf core, and starts and stops its stream. C99, with no library. */
#ifndef KAF_CORE_H
#define KAF_CORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* You supply these. Each gets `context`, and an offset is in bytes from the core's base address. */
typedef struct {
    void *context;
    uint32_t (*read)(void *context, uint32_t offset);
    void (*write)(void *context, uint32_t offset, uint32_t value);
    /* Sends beats to s_axis with tlast on the last, and takes the one word that m_axis gives back.
     * Returns 0, or anything else if that failed. */
    int (*exchange)(void *context, const uint64_t *beats, size_t count, uint32_t *reply);
} kaf_bus;

typedef enum {
    KAF_LEARN,  /* from targets */
    KAF_DECIDE, /* from its own decisions, as an equaliser does */
    KAF_FROZEN, /* predict only */
    KAF_MODES
} kaf_mode;

typedef enum { KAF_FLOAT32, KAF_INT16, KAF_FORMATS } kaf_format; /* of samples and targets */

typedef enum {
    KAF_OK,
    KAF_WRONG_CORE,  /* not the core that the filter was exported for; nothing was written */
    KAF_BUS_FAILED,  /* `exchange` failed, or the core's reply was wrong */
    KAF_NO_SUCH_MODE /* for this filter; kaf_model.h lists those that it has */
} kaf_status;

typedef struct {
    uint32_t offset, value;
} kaf_word;

typedef struct {
    kaf_word identity[3];
    const kaf_word *settings;
    size_t setting_count;
    const uint64_t *packet;
    size_t beat_count;
    uint32_t reset, streaming, stream_header; /* offsets */
    uint64_t headers[KAF_MODES][KAF_FORMATS]; /* all ones for a mode that the filter does not have */
} kaf_filter_image;

/* Resets the core and gives it the filter. Nothing else may be driving s_axis. */
kaf_status kaf_load(const kaf_bus *bus, const kaf_filter_image *filter);

/* After kaf_load: from now on s_axis takes endless records, and m_axis gives predictions. */
kaf_status kaf_start(const kaf_bus *bus, const kaf_filter_image *filter, kaf_mode mode, kaf_format format);

/* Stop the source first. m_axis gives the last predictions, and then one more word, with tlast. */
void kaf_stop(const kaf_bus *bus, const kaf_filter_image *filter);

#ifdef __cplusplus
}
#endif
#endif
