/* The hot loops of the package's file readers. A text is UTF-8, is under 2 GB and ends with a newline. */
#ifndef KAF_TEXT_H
#define KAF_TEXT_H

#include <stdint.h>

/* A cell's bytes, without the blanks and quotes around them. */
typedef struct {
    int32_t start, end;
} kaf_text_span;

/* How the numbers of a column were written. */
enum {
    KAF_TEXT_DECIMAL = 1,  /* the mark is surely decimal: 0.123, 1.5, 1234.567 */
    KAF_TEXT_GROUPED = 2,  /* the mark might set off thousands: 1.234 */
    KAF_TEXT_HUNDREDS = 4  /* two or three digits and no mark: 987 */
};

typedef enum { KAF_TEXT_DONE, KAF_TEXT_OPEN_QUOTE, KAF_TEXT_BAD_ROW } kaf_text_status;

typedef struct {
    char separator; /* ' ' is any run of blanks, and '\n' is none */
    char decimal;
    int decimal_proven; /* so that the other mark can only set off thousands */
    int32_t width, number_count, text_count;
    const int32_t *slots; /* for each column: 0 to skip it, n for the nth number, -n for the nth text */
    uint8_t *styles;      /* for each number: the flags above, accumulated */

    /* Results, with room for one row more than the text can hold. */
    double *numbers;       /* rows x number_count, with NaN for an empty or odd cell */
    kaf_text_span *texts;  /* rows x text_count */
    int32_t *lines;        /* the newlines before each row */
    int32_t *odd_places;   /* where in `numbers` a cell was neither empty nor a plain number */
    kaf_text_span *odd_cells;
    int32_t rows, odd_count, bytes_read, lines_read;
} kaf_text_table;

/* Reads rows up to the end, or up to one that cannot be read. Empty rows and "# " comments are skipped.
   Unless `final`, a quote that is still open at the end belongs to a row that more text will complete. */
kaf_text_status kaf_text_read_table(const char *text, int32_t size, int final, kaf_text_table *table);

/* Splits the row at `*offset` and moves that past it. Returns the number of cells, and stores `room`. */
int32_t kaf_text_split_row(const char *text, int32_t size, int32_t *offset, char separator,
                           kaf_text_span *cells, int32_t room);

/* Copies every `stride`th cell into `count` zeroed strings of `width` bytes, with "" turned into ". */
void kaf_text_gather(const char *text, const kaf_text_span *cells, int32_t stride, int32_t count,
                     char *strings, int32_t width);

typedef struct {
    double *labels, *values; /* room for one a line, and one a colon */
    int32_t *lengths, *indices;
    int32_t rows, entries, bytes_read;
} kaf_text_sparse;

/* Reads LIBSVM's rows. After KAF_TEXT_BAD_ROW, `bytes_read` is the offset of the word at fault. */
kaf_text_status kaf_text_read_sparse(const char *text, int32_t size, int32_t max_index, kaf_text_sparse *out);

typedef enum { KAF_TEXT_DAY_FIRST, KAF_TEXT_MONTH_FIRST, KAF_TEXT_YEAR_FIRST } kaf_text_order;

enum {
    KAF_TEXT_USED_ORDER = 1, /* another order might give another date */
    KAF_TEXT_NO_CENTURY = 2,
    KAF_TEXT_NO_YEAR = 4,
    KAF_TEXT_NO_DATE = 8
};

/* Dates and times in strings of `width` bytes, as seconds from a fixed day, or NaN. Returns the flags
   above that any of them raised. */
int kaf_text_times(const char *strings, int32_t width, int64_t count, kaf_text_order order, double *seconds);

#endif
