/* Which rows enter the dictionary, which entries they replace, and when those become visible. This depends on
   the hits alone, never on the weights, so it runs ahead of the learning. */

static void evaluate(kaf_filter *, int first, int count, int first_vector, int end_vector);
static void describe_entry(kaf_filter *, int entry);

/* Moves the second-chance bits over rows of the group, and returns how many precede the next admission. */
INLINE int rows_before_admission(kaf_filter *f, int count) {
    if (!is_open(f)) return count;
    const int words = (entry_vectors(f) + 3) / 4, size = f->now.size;
    const bool full = is_full(f), replace = f->schedule.replace;
    bit_word *used = f->array[USED];
    void *const *rows = rows_of(f, HITS);
    const int64_t guard_until = f->now.guard_until;
    int pointer = f->now.pointer, r = 0;
    for (int64_t row = f->now.row; r < count; r++, row++) {
        const bit_word *hits = rows[r];
        uint64_t any = 0;
        for (int i = 0; i < words; i++) any |= hits[i];
        const unsigned position = pointer / (unsigned)LANES * 16 + pointer % (unsigned)LANES;
        const uint64_t spared = full ? used[position / 64] & UINT64_C(1) << position % 64 : 0;
        if (!(any | spared) && row >= guard_until) break;
        if (!replace) continue;
        if ((row & 3) == 3) {
            used[position / 64] ^= spared;
            pointer += spared != 0;
            if (pointer >= size) pointer = 0;
        }
        for (int i = 0; i < words; i++) used[i] |= hits[i];
    }
    f->now.pointer = pointer;
    return r;
}

/* Gives an entry no past, and the centre whose features are at those places in x. */
static void write_entry(kaf_filter *f, int entry, const lane *x, const int32_t *places) {
    for (int i = 0; i < f->schedule.features; i++) CENTRE(f, entry, i) = x[places[i]];
    VISIBLE(f, entry) = -1;
    describe_entry(f, entry);
    const int slot = f->linear_lanes + entry;
    for (int output = 0; output < f->schedule.outputs; output++) numbers_of(f, WEIGHTS, output)[slot] = 0;
    void *const *values = rows_of(f, VALUES), *const *levels = rows_of(f, LEVELS);
    for (int r = -f->depth; r < 0; r++) ((lane *)values[r])[slot] = 0;
    for (int r = -f->depth; f->coarse.count && r < 0; r++) ((level *)levels[r])[slot] = 0;
}

/* Admits row `first` of the chunk, and mends the `count` rows of kernels from there. False without memory. */
static bool admit(kaf_filter *f, int first, int count) {
    const bool full = is_full(f);
    if (!full && !kaf_filter_reserve(f, f->now.size + 1)) return false;
    const int entry = full ? f->now.pointer : f->now.size++;
    const int64_t row = f->now.row;
    f->now.replacements += full;
    f->now.guard_until = row + f->schedule.guard;
    ((int64_t *)f->array[SHOWN_AT])[entry] = row + f->schedule.dictionary_delay;
    if (f->schedule.dictionary_delay > 1) f->now.next_change = row + 1;
    write_entry(f, entry, features_of(f, first), f->places);
    evaluate(f, first, count, entry / LANES, entry / LANES + 1);
    set_bit(rows_of(f, HITS)[0], entry, true);
    return true;
}

/* Masks and shows entries as the next row needs, and mends the `count` rows of kernels from row `first`. */
static void update_visibility(kaf_filter *f, int first, int count) {
    const int64_t *shown_at = f->array[SHOWN_AT], row = f->now.row;
    int64_t next_change = INT64_MAX;
    for (int entry = 0; entry < f->now.size; entry++) {
        const bool shown = row >= shown_at[entry];
        if (!shown && shown_at[entry] < next_change) next_change = shown_at[entry];
        if (shown == (VISIBLE(f, entry) != 0)) continue;
        VISIBLE(f, entry) = -shown;
        evaluate(f, first, count, entry / LANES, entry / LANES + 1);
    }
    f->now.next_change = next_change;
}

/* Frozen rows see every entry. The next row that learns masks them again. */
static void show_every_entry(kaf_filter *f) {
    if (f->now.next_change == INT64_MAX) return;
    const int64_t *shown_at = f->array[SHOWN_AT];
    bool waiting = false;
    for (int entry = 0; entry < f->now.size; entry++) VISIBLE(f, entry) = -1, waiting |= shown_at[entry] > f->now.row;
    f->now.next_change = waiting ? f->now.row : INT64_MAX;
}

/* Fills `count` rows of the ring from row `first` of the chunk. */
INLINE void evaluate_slots(kaf_filter *f, int first, int count) {
    copy_taps(f, first, count, BIAS(f));
    if (f->now.size) evaluate(f, first, count, 0, entry_vectors(f));
}
