/* The loop over rows that float32, float64 and the integers share. The including file has defined:

   prepare         converts a chunk of samples to both parts' values, targets and bases, and says if all are usable
   fault_of        says what is wrong with a row of a chunk that is not, and gives any halt for a gap
   pass_gap        does what a gap does to the pending updates, and is false if a weight overflows
   evaluate        computes kernels and hits for rows of the chunk, into the rings from row `now.row` on
   learn           predicts and learns rows whose slots are ready, and returns how many precede an overflow. While
                   the filter is `deciding`, it writes their targets
   predict         does so with learning frozen, and with every pending update
   finish          writes a chunk's outputs, and returns the first row that overflows
   follow_carrier  gives the phase loop some finished rows of the chunk, or a gap */

/* Learns rows `first` to `end` of the chunk, which are all usable. Returns the row at which it stopped. */
static int learn_span(kaf_filter *f, int first, int end, kaf_halt *halt) {
    for (int ready = 0, batch = f->group_rows; first < end;) {
        if (f->now.row >= f->now.next_change) update_visibility(f, first, ready);
        if (!ready) {
            evaluate_slots(f, first, ready = smaller(batch, end - first));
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
    const int stop = predict(f, first, end);
    if (stop < end) *halt = KAF_HALT_OVERFLOW;
    return stop;
}

/* Writes the slots' values for rows of the chunk whose first row goes to `out`. */
static void tabulate_span(kaf_filter *f, int first, int end, double *out) {
    const int linear = f->linear_slots, size = f->now.size;
    for (; first < end; first += f->group_rows) {
        const int count = smaller(f->group_rows, end - first);
        evaluate_slots(f, first, count);
        for (int r = 0; r < count; r++) {
            double *restrict to = out + (size_t)(first + r) * (linear + size);
            const lane *values = values_of(f, r), *kernels = kernels_of(f, r);
            for (int j = 0; j < linear; j++) to[j] = values[f->tap_lanes[j]];
            for (int j = 0; j < size; j++) to[linear + j] = kernels[j];
        }
    }
}

/* Runs rows `first` to `end` of the chunk that begins at row `start`. Returns the row at which it stopped. */
static int run_span(kaf_filter *f, const kaf_rows *rows, int64_t start, int first, int end, kaf_halt *halt) {
    if (rows->task == TABULATE) return tabulate_span(f, first, end, (double *)rows->out + start * slots_of(f)), end;
    const int stop = (rows->task == PREDICT ? predict_span : LEARN_SPAN(f))(f, first, end, halt);
    const int finished = finish(f, rows, start, first, stop);
    if (finished < stop) *halt = KAF_HALT_OVERFLOW;
    if (has_phase_loop(f, rows)) follow_carrier(f, first, finished, false);
    return finished;
}

/* Whether any sample of a row is not finite, be it one that no slot reads. */
static bool has_gap(const kaf_filter *f, const kaf_rows *rows, int64_t row) {
    const int64_t end = newest_of(f, rows, row + 1), outputs = f->schedule.outputs;
    for (int64_t i = end - 1; i >= end - f->schedule.taps * f->schedule.channels; i--)
        if (!isfinite(sample_at(rows->x, rows->type, i))) return true;
    for (int64_t i = row * outputs; rows->y && i < (row + 1) * outputs; i++)
        if (!isfinite(sample_at(rows->y, rows->type, i))) return true;
    return false;
}

static void skip_row(kaf_filter *f, const kaf_rows *rows, int64_t start, int i) {
    const int64_t width = rows->task == TABULATE ? slots_of(f) : f->schedule.outputs;
    for (int64_t n = (start + i) * width; n < (start + i + 1) * width; n++)
        if (rows->out_type == KAF_SAMPLE_FLOAT32) ((float *)rows->out)[n] = NAN;
        else ((double *)rows->out)[n] = NAN;
    if (has_phase_loop(f, rows)) follow_carrier(f, i, i + 1, true);
}

static bool prepare_chunk(kaf_filter *f, const kaf_rows *rows, int64_t start, int count) {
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
    const int count = smaller(f->chunk_rows, rows->length - start), outputs = f->schedule.outputs;
    const bool clean = prepare_chunk(f, rows, start, count);
    const int64_t next = start + count;
    if (next + count <= rows->length) {
        prefetch(rows->x, rows->type, newest_of(f, rows, next), smaller(count * f->schedule.channels, 16 * CHUNK));
        if (rows->y) prefetch(rows->y, rows->type, next * outputs, count * outputs);
        if (rows->task != TABULATE) prefetch(rows->out, rows->out_type, next * outputs, count * outputs);
    }
    int first = 0;
    while (first < count && !outcome->halt) {
        kaf_halt fault = KAF_HALT_NONE;
        int end = clean ? count : first;
        while (end < count && !(fault = fault_of(f, rows, end))) end++;
        if (end > first) first = run_span(f, rows, start, first, end, &outcome->halt);
        if (!fault || outcome->halt) continue;
        if (!has_gap(f, rows, start + first)) outcome->halt = fault;
        else if (!pass_gap(f, rows, first)) outcome->halt = KAF_HALT_OVERFLOW;
        else skip_row(f, rows, start, first++), outcome->skipped++;
    }
    outcome->done = start + first;
    saved *phases = f->array[PHASES];
    if (has_phase_loop(f, rows)) memmove(phases, phases + first, phases_of(f) * sizeof *phases);
}

static kaf_outcome run(kaf_filter *f, const kaf_rows *rows) {
    const unsigned mode = flush_subnormals();
    kaf_outcome outcome = {0};
    f->deciding = rows->task == DECIDE;
    f->saturated = f->unfit = 0;
    if (rows->task >= PREDICT) show_every_entry(f);
    while (outcome.done < rows->length && !outcome.halt) run_chunk(f, rows, &outcome);
    restore_subnormals(mode);
    outcome.saturated = f->saturated, outcome.unfit = f->unfit;
    return outcome;
}
