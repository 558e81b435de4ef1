/* Rows of delimited text. Quoting follows RFC 4180, and a quote that does not fit it is plain text. */
#include <string.h>

#include "number.h"

typedef struct {
    const char *text, *end;
    char separator, other_separator; /* they differ only for runs of blanks */
    int final;
    int32_t newlines;
} scanner;

static scanner start_scanner(const char *text, int32_t size, char separator, int final) {
    return (scanner){text, text + size, separator, separator == ' ' ? '\t' : separator, final, 0};
}

static inline int ends_cell(const scanner *s, char c) {
    return c == s->separator || c == '\n' || c == s->other_separator;
}

static inline const char *skip_padding(const scanner *s, const char *p) {
    while (is_blank(*p) && (*p != s->separator || *p == ' ')) p++;
    return p;
}

/* Moves from the end of a cell to the start of the next, and says whether the row has one. */
static inline int next_cell(const scanner *s, const char **p) {
    if (s->separator == ' ') *p = skip_padding(s, *p);
    if (**p == '\n') return 0;
    *p += s->separator != ' ';
    return 1;
}

static const char *closing_quote(const scanner *s, const char *p) {
    while ((p = memchr(p + 1, '"', s->end - p - 1)) && p[1] == '"') p++;
    return p;
}

/* The top bit is set in the lowest byte of `word` that equals `c`, and in none below it. */
static inline uint64_t matches(uint64_t word, char c) {
    const uint64_t ones = 0x0101010101010101;
    word ^= ones * (uint8_t)c;
    return (word - ones) & ~word & ones << 7;
}

/* Eight bytes at a time, so that cells of uneven length cost no mispredicted branch. */
static inline const char *bare_cell_end(const scanner *s, const char *p) {
    for (uint64_t word; __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && s->end - p >= 8; p += 8) {
        memcpy(&word, p, 8);
        uint64_t found = matches(word, s->separator) | matches(word, s->other_separator);
        found |= matches(word, '\n');
        if (found) return p + __builtin_ctzll(found) / 8;
    }
    while (!ends_cell(s, *p)) p++;
    return p;
}

/* Returns the end of the cell at `p`, or NULL if it is quoted and goes on past the text. */
static inline const char *scan_cell(scanner *s, const char *p, kaf_text_span *cell) {
    const char *first = p = skip_padding(s, p), *last = NULL;
    if (*p == '"') {
        const char *quote = closing_quote(s, p);
        if (!quote && !s->final) return NULL;
        const char *after = !quote ? NULL : s->separator == ' ' ? quote + 1 : skip_padding(s, quote + 1);
        if (after && ends_cell(s, *after)) {
            for (const char *c = ++first; c < quote; c++) s->newlines += *c == '\n';
            last = quote;
            p = after;
        }
    }
    if (!last) {
        last = p = bare_cell_end(s, p);
    }
    while (first < last && is_blank(*first)) first++;
    while (first < last && is_blank(last[-1])) last--;
    *cell = (kaf_text_span){first - s->text, last - s->text};
    return p;
}

int32_t kaf_text_split_row(const char *text, int32_t size, int32_t *offset, char separator,
                           kaf_text_span *cells, int32_t room) {
    scanner s = start_scanner(text, size, separator, 1);
    const char *p = text + *offset;
    int32_t count = 0;
    do {
        kaf_text_span cell;
        p = scan_cell(&s, p, &cell);
        if (count < room) cells[count] = cell;
        count++;
    } while (next_cell(&s, &p));
    *offset = p + 1 - text;
    return count;
}

/* The newline that ends the line at `p` if that is a comment or has only empty cells, or else NULL.
   A lone "" is how a table of one column holds a gap. */
static inline const char *skip_line(const scanner *s, const char *p, int32_t width) {
    if (is_digit(*p)) return NULL;
    if (p[0] == '#' && (p[1] == ' ' || p[1] == '\n')) return memchr(p, '\n', s->end - p);
    for (; *p != '\n'; p++) {
        if (width > 1 && p[0] == '"' && p[1] == '"') p++;
        else if (*p != s->separator && !is_blank(*p)) return NULL;
    }
    return p;
}

/* The usual spellings with thousands marks or a dollar sign, such as -$1,234.5. Rarer ones stay odd. */
static int parse_grouped(const char *p, const char *last, char decimal, double *value) {
    char plain[40], *out = plain, group = decimal == '.' ? ',' : '.';
    if (last - p >= (int)sizeof plain) return 0;
    if (*p == '-') *out++ = *p++;
    p += *p == '$';
    const char *first = p;
    while (is_digit(*p)) *out++ = *p++;
    int may_group = p > first && p - first <= 3 && *first != '0';
    while (may_group && last - p >= 4 && (*p == group || *p == ' ' || *p == '\'')) {
        if (!is_digit(p[1]) || !is_digit(p[2]) || !is_digit(p[3]) || is_digit(p[4])) return 0;
        out = (char *)memcpy(out, p + 1, 3) + 3;
        p += 4;
    }
    if (p == first) return 0;
    while (p < last) *out++ = *p++;
    *out = '\0';
    uint8_t style;
    return parse_number(plain, out, decimal, value, &style) == out;
}

static inline const char *read_number(scanner *s, const char *p, kaf_text_table *t, int32_t slot) {
    int32_t place = t->rows * t->number_count + slot;
    double *value = &t->numbers[place];
    uint8_t style = 0;
    const char *end = parse_number(p, s->end, t->decimal, value, &style);
    /* With commas in both roles, only the cell's bounds tell 12,5 from two cells. */
    if (!end || !ends_cell(s, *end) || t->decimal == s->separator) {
        kaf_text_span cell;
        if (!(end = scan_cell(s, p, &cell))) return NULL;
        const char *first = s->text + cell.start, *last = s->text + cell.end;
        if (parse_number(first, last, t->decimal, value, &style) != last &&
            !(t->decimal_proven && first < last && parse_grouped(first, last, t->decimal, value))) {
            *value = NAN;
            style = 0;
            t->odd_places[t->odd_count] = place;
            t->odd_cells[t->odd_count] = cell;
            t->odd_count += cell.end > cell.start;
        }
    }
    t->styles[slot] |= style;
    return end;
}

static inline kaf_text_status read_row(scanner *s, const char **position, kaf_text_table *t) {
    const char *p = *position;
    int32_t column = 0;
    do {
        int32_t slot = column < t->width ? t->slots[column] : 0;
        if (slot == 0 && column < t->width && *p > '"') { /* unwanted, and neither padded nor quoted */
            p = bare_cell_end(s, p);
            column++;
            continue;
        }
        kaf_text_span cell = {0, 0};
        p = slot > 0 ? read_number(s, p, t, slot - 1) : scan_cell(s, p, &cell);
        if (!p) return KAF_TEXT_OPEN_QUOTE;
        if (slot < 0) t->texts[t->rows * t->text_count - slot - 1] = cell;
        if (++column > t->width && cell.end > cell.start) return KAF_TEXT_BAD_ROW;
    } while (next_cell(s, &p));
    *position = p;
    return column < t->width ? KAF_TEXT_BAD_ROW : KAF_TEXT_DONE;
}

kaf_text_status kaf_text_read_table(const char *text, int32_t size, int final, kaf_text_table *table) {
    scanner s = start_scanner(text, size, table->separator, final);
    kaf_text_table t = *table; /* a local copy stays in registers */
    kaf_text_status status = KAF_TEXT_DONE;
    t.rows = t.odd_count = t.bytes_read = t.lines_read = 0;
    for (const char *p = text; p < s.end; t.bytes_read = ++p - text, t.lines_read = ++s.newlines) {
        const char *newline = skip_line(&s, p, t.width);
        if (newline) {
            p = newline;
            continue;
        }
        int32_t odd_before = t.odd_count;
        if ((status = read_row(&s, &p, &t)) != KAF_TEXT_DONE) {
            t.odd_count = odd_before;
            break;
        }
        t.lines[t.rows++] = t.lines_read;
    }
    *table = t;
    return status;
}

void kaf_text_gather(const char *text, const kaf_text_span *cells, int32_t stride, int32_t count,
                     char *strings, int32_t width) {
    for (; count--; cells += stride, strings += width) {
        const char *p = text + cells->start;
        int32_t length = cells->end - cells->start < width ? cells->end - cells->start : width;
        if (!memchr(p, '"', length)) {
            memcpy(strings, p, length);
            continue;
        }
        char *out = strings;
        for (const char *end = p + length; p < end; p += 1 + (p[0] == '"' && p[1] == '"')) *out++ = *p;
    }
}
