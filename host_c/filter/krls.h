/* Kernel recursive least squares with the approximate linear dependence test (Engel, Mannor and Meir). */

/* Learns a row from its kernels. There is room for one more entry. */
static void learn_krls_row(kaf_filter *f, const double *row, const double *kernels) {
    const int outputs = f->schedule.outputs;
    double *mixture = scratch_row(f, 0), *gain = scratch_row(f, 1), errors[KAF_MAX_OUTPUTS];
    for (int o = 0; o < outputs; o++)
        errors[o] = clipped(f, o, row[f->schedule.features + o] - dot(f, kernels, matrix_row(f, WEIGHTS, o)));
    multiply(f, mixture, INVERSE, kernels);
    const double residual = self_kernel(f, row, f->plain_places, 1) - dot(f, kernels, mixture);
    if (!is_full(f) && residual > (f->now.size ? f->real.nu : 0)) {
        const int entry = f->now.size++;
        write_entry(f, entry, row, f->plain_places);
        extend_mixture(f, mixture);
        add_outer_product(f, INVERSE, 1 / residual, mixture);
        for (int o = 0; o < outputs; o++) add_multiple(f, matrix_row(f, WEIGHTS, o), -errors[o] / residual, mixture);
        matrix_row(f, PROJECTION, entry)[entry] = 1;
    } else {
        multiply(f, gain, PROJECTION, mixture);
        const double scale = 1 / (1 + dot(f, mixture, gain));
        add_outer_product(f, PROJECTION, -scale, gain);
        multiply(f, mixture, INVERSE, gain);
        for (int o = 0; o < outputs; o++) add_multiple(f, matrix_row(f, WEIGHTS, o), errors[o] * scale, mixture);
    }
}

/* Each row is predicted at once, and learned when weight_delay - 1 more have come. */
static int learn_krls_span(kaf_filter *f, int first, int end, kaf_halt *halt) {
    const int features = f->schedule.features, outputs = f->schedule.outputs, waiting = f->schedule.weight_delay - 1;
    if (f->now.row >= f->now.next_change) update_visibility(f, first, 0);
    for (int i = first; i < end; i++, f->now.row++) {
        const bool may_grow = !is_full(f) || is_tracker(f);
        if (may_grow && !kaf_filter_reserve(f, f->now.size + 1)) return *halt = KAF_HALT_MEMORY, i;
        double *row = queued_row(f, f->now.row);
        for (int n = 0; n < features; n++) row[n] = features_of(f, i)[f->places[n]];
        const double *kernels = kernels_at(f, row);
        for (int o = 0; o < outputs; o++) {
            row[features + o] = ((double *)f->targets)[i * outputs + o];
            ((double *)f->predictions)[i * outputs + o] = dot(f, kernels, matrix_row(f, WEIGHTS, o));
        }
        if (f->now.queued < waiting) {
            f->now.queued++;
            continue;
        }
        if (waiting) kernels_at(f, row = queued_row(f, f->now.row - waiting));
        (is_tracker(f) ? track_row : learn_krls_row)(f, row, kernels);
    }
    return end;
}
