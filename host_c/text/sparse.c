/* LIBSVM's format: on each line a label, and then index:value pairs with rising indices. */
#include <string.h>

#include "number.h"

static int ends_word(const char *p) { return p && (is_blank(*p) || *p == '\n' || *p == '#'); }

static const char *read_pair(const char *p, const char *end, int32_t max_index, int32_t *index,
                             double *value) {
    int64_t written = 0;
    const char *first = p;
    for (; is_digit(*p) && written <= max_index; p++) written = written * 10 + (*p - '0');
    if (p == first || *p != ':' || written > max_index || written <= *index) return NULL;
    *index = written;
    uint8_t style;
    return parse_number(p + 1, end, '.', value, &style);
}

kaf_text_status kaf_text_read_sparse(const char *text, int32_t size, int32_t max_index,
                                     kaf_text_sparse *out) {
    const char *end = text + size;
    out->rows = out->entries = 0;
    for (const char *p = text; p < end; p = (const char *)memchr(p, '\n', end - p) + 1) {
        int32_t words = 0, index = -1;
        for (;; words++) {
            while (is_blank(*p)) p++;
            if (ends_word(p)) break;
            out->bytes_read = p - text;
            uint8_t style;
            double value;
            if (words) p = read_pair(p, end, max_index, &index, &value);
            else p = parse_number(p, end, '.', &value, &style);
            if (!ends_word(p)) return KAF_TEXT_BAD_ROW;
            if (words) {
                out->indices[out->entries] = index;
                out->values[out->entries++] = value;
            } else {
                out->labels[out->rows] = value;
            }
        }
        if (words) out->lengths[out->rows++] = words - 1;
    }
    return KAF_TEXT_DONE;
}
