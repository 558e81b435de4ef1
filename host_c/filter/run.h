/* The loop over rows that float32, float64 and the integers share. The including file has defined:

   prepare   converts a chunk of samples to features, targets and bases, and says whether all are usable
   evaluate  computes kernels and hits for rows of the chunk, into the rings from row `now.row` on
   learn     predicts and learns rows whose kernels are ready, and returns how many precede an overflow
   predict   does so with learning frozen
   finish    writes a chunk's outputs, and returns how many precede an overflow */

/* Learns rows `first` to `end` of the chunk, which are all usable. Returns the row at which it stopped. */
static int learn_span(kaf_filter *f, int first, int end, kaf_halt *halt) {
    for (int ready = 0, batch = f->group_rows; first < end;) {
        if (f->now.row >= f->now.next_change) update_visibility(f, first, ready);
        if (!ready) {
            evaluate(f, first, ready = smaller(batch, end - first), 0, vectors_of(f));
            batch = smaller(2 * batch, f->group_rows);
        }
        const int unchanged = smaller(ready, f->now.next_change - f->now.row);
        const int count = rows_before_admission(f, unchanged);
        const int learned = count ? learn(f, first, count) : 0;
        f->now.row += learned, first += learned, ready -= learned;
        if (learned < count) return *halt = KAF_HALT_OVERFLOW, first;
        if (count == unchanged) continue;
        if (!admit(f, first, ready)) return *halt = KAF_HALT_MEMORY, first;
        batch = 2 * TILE; /* each admission mends the rows that are ready, so keep few while admissions last */
    }
    return end;
}

static int predict_span(kaf_filter *f, int first, int end, kaf_halt *halt) {
    if (f->now.row >= f->now.next_change) update_visibility(f, first, 0);
    const int stop = predict(f, first, end);
    if (stop < end) *halt = KAF_HALT_OVERFLOW;
    return stop;
}

static bool is_finite_row(const kaf_filter *f, const kaf_rows *rows, int64_t row) {
    const bool matrix = rows->history < 0;
    const int count = f->schedule.features + (!matrix && f->schedule.difference_inputs);
    for (int64_t i = 0, newest = newest_of(f, rows, row); i < count; i++)
        if (!isfinite(sample_at(rows->x, rows->type, matrix ? newest + i : newest - i))) return false;
    return !rows->y || isfinite(sample_at(rows->y, rows->type, row));
}

/* What is wrong with row i of the chunk that begins at row `start`, if anything. */
static kaf_halt fault_of(const kaf_filter *f, const kaf_rows *rows, int64_t start, int i) {
    const lane *x = features_of(f, i);
    bool usable = true;
    for (int n = 0; n < f->schedule.features; n++) usable &= IS_USABLE(x[n]);
    if (usable && IS_USABLE(((number *)f->targets)[i])) return KAF_HALT_NONE;
    if (!is_finite_row(f, rows, start + i)) return KAF_HALT_NOT_FINITE;
    return usable ? BAD_TARGET : BAD_FEATURE;
}

/* A signal is converted once and backwards, so that each row's taps lie in order, newest first. */
static bool prepare_chunk(kaf_filter *f, const kaf_rows *rows, int64_t start, int count) {
    f->first_feature = rows->history < 0 ? 0 : TILE + count - 1;
    f->feature_step = rows->history < 0 ? f->schedule.features : -1;
    f->chunk_length = count;
    f->chunk_expanded = false;
    switch (rows->type) {
    case KAF_SAMPLE_FLOAT32: return prepare(f, rows, KAF_SAMPLE_FLOAT32, start, count);
    case KAF_SAMPLE_FLOAT64: return prepare(f, rows, KAF_SAMPLE_FLOAT64, start, count);
    default: return prepare(f, rows, KAF_SAMPLE_INT16, start, count);
    }
}

/* Samples are read and written in bursts, which the CPU's own prefetcher does not follow. */
INLINE void prefetch(const void *samples, kaf_sample_type type, int64_t first, int count) {
    const int bytes = type == KAF_SAMPLE_FLOAT32 ? 4 : type == KAF_SAMPLE_FLOAT64 ? 8 : 2;
    for (int i = 0; i < count * bytes; i += 64) __builtin_prefetch((const char *)samples + first * bytes + i);
}

static void run_chunk(kaf_filter *f, const kaf_rows *rows, kaf_outcome *outcome) {
    const int64_t start = outcome->done;
    const int count = smaller(f->chunk_rows, rows->length - start);
    const bool clean = prepare_chunk(f, rows, start, count);
    const int64_t next = start + count;
    if (next + count <= rows->length) {
        prefetch(rows->x, rows->type, newest_of(f, rows, next), smaller(count * abs(f->feature_step), 16 * CHUNK));
        if (rows->y) prefetch(rows->y, rows->type, next, count);
        prefetch(rows->out, rows->out_type, next, count);
    }
    for (int first = 0; first < count && !outcome->halt;) {
        kaf_halt fault = KAF_HALT_NONE;
        int end = clean ? count : first;
        while (end < count && !(fault = fault_of(f, rows, start, end))) end++;
        if (end > first) {
            const int stop = (rows->y ? LEARN_SPAN(f) : predict_span)(f, first, end, &outcome->halt);
            first = finish(f, rows, start, first, stop);
            if (first < stop) outcome->halt = KAF_HALT_OVERFLOW;
        }
        if (fault == KAF_HALT_NOT_FINITE && f->schedule.skip_gaps && !outcome->halt) {
            if (rows->out_type == KAF_SAMPLE_FLOAT32) ((float *)rows->out)[start + first] = NAN;
            else ((double *)rows->out)[start + first] = NAN;
            first++, outcome->skipped++;
        } else if (!outcome->halt) {
            outcome->halt = fault;
        }
        outcome->done = start + first;
    }
}

static kaf_outcome run(kaf_filter *f, const kaf_rows *rows) {
    const unsigned mode = flush_subnormals();
    kaf_outcome outcome = {0};
    while (outcome.done < rows->length && !outcome.halt) run_chunk(f, rows, &outcome);
    restore_subnormals(mode);
    return outcome;
}
