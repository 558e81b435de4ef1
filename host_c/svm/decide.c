/* Sums of kernel values: a model's decisions, and the solver's updates of its gradient. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum {
    STRIP = 48,            /* vectors whose values against one panel stay in the L1 cache */
    TASK_CYCLES = 60000,   /* the least work for which a thread takes the team's lock */
    WIDE_PANELS = 4,       /* share each strip, if the vectors are too many for the L2 cache */
    PACKED_BYTES = 1 << 19 /* of vectors at a time, so that they stay in the L2 cache */
};

struct kaf_svm_model {
    kaf_svm_machines machines; /* its vectors are packed */
    svm_space space;
    double storage[];
};

typedef struct {
    svm_team *team;
    const svm_space *space;
    svm_product_code *code;
    const kaf_svm_machines *machines;
    svm_samples sources, targets; /* the sources of a precomputed kernel */
    size_t rows_per_task, panels; /* that are packed at a time */
    double *values; /* [target][machine], added to */
} sum_job;

static size_t pair_index(size_t a, size_t b, size_t classes) { return a * (2 * classes - a - 1) / 2 + b - a - 1; }

static svm_product_code *code_for(const kaf_svm_machines *machines) {
    return machines->float32 ? ISA_PICK(svm_float32) : ISA_PICK(svm_float64);
}

static size_t packed_bytes(const kaf_svm_machines *machines) {
    return machines->size * (machines->features + 1) * code_for(machines)->bytes;
}

/* sums[panel][machine][PANEL], for vectors of class `own` from `first` on */
static void sum_strip(const sum_job *job, const char *panels, size_t samples, size_t own, size_t first, size_t count,
                      double *sums) {
    const kaf_svm_machines *m = job->machines;
    size_t length = (m->features + 1) * job->code->bytes, coef_rows = m->classes ? m->classes - 1 : m->machines;
    const char *vectors = (const char *)m->vectors + first * length;
    _Alignas(64) double values[STRIP * PANEL];
    for (size_t s = 0; s < samples; s += PANEL, sums += m->machines * PANEL) {
        size_t some = MIN(PANEL, samples - s);
        double *out = m->coef ? values : sums + first * PANEL;
        job->code->values(job->space, panels + s * length, some, vectors, count, out, PANEL);
        for (size_t r = 0; m->coef && r < coef_rows; r++) {
            size_t other = r + (r >= own);
            size_t machine = m->classes ? pair_index(MIN(own, other), MAX(own, other), m->classes) : r;
            job->code->accumulate(values, some, m->coef + r * m->size + first, count, sums + machine * PANEL);
        }
    }
}

static void sum_kernels(void *context, size_t index) {
    const sum_job *job = context;
    const kaf_svm_machines *m = job->machines;
    size_t machines = m->machines, rows = job->panels * PANEL;
    double *sums = svm_team_alloc(job->team, rows, (machines + m->features + 1) * sizeof *sums);
    if (!sums) return;
    void *panels = sums + rows * machines;
    size_t row = index * job->rows_per_task, last = MIN(row + job->rows_per_task, job->targets.count);
    for (; row < last; row += rows) {
        svm_samples samples = svm_slice(job->space, job->targets, row, MIN(rows, last - row));
        job->code->pack_panels(job->space, samples, panels);
        memset(sums, 0, svm_panels(samples.count) * PANEL * machines * sizeof *sums);
        for (size_t own = 0, first = 0; own < MAX(m->classes, 1); own++) {
            size_t end = first + (m->classes ? (size_t)m->counts[own] : m->size);
            for (; first < end; first = MIN(first + STRIP, end))
                sum_strip(job, panels, samples.count, own, first, MIN(STRIP, end - first), sums);
        }
        for (size_t some = 0; some < machines; some += PANEL) /* transposed by squares, which stay in the cache */
            for (size_t s = 0; s < samples.count; s++)
                for (size_t k = some; k < MIN(some + PANEL, machines); k++)
                    job->values[(row + s) * machines + k] += sums[(s / PANEL * machines + k) * PANEL + s % PANEL];
    }
    free(sums);
}

/* The one vector is the linear kernel's weights. */
static void sum_linear(void *context, size_t index) {
    const sum_job *job = context;
    size_t first = index * job->rows_per_task;
    svm_samples samples = svm_slice(job->space, job->targets, first, job->rows_per_task);
    ISA_PICK(svm_spaces)->project(job->space, samples, job->machines->vectors, job->values + first);
}

static void sum_precomputed(void *context, size_t index) {
    const sum_job *job = context;
    size_t first = index * job->rows_per_task;
    svm_samples samples = svm_slice(job->space, job->targets, first, job->rows_per_task);
    double *restrict sums = job->values + first;
    for (size_t v = 0; v < job->sources.count; v++) {
        const double *row = svm_sample(job->space, job->sources, v), coef = job->machines->coef[v];
        for (size_t s = 0; s < samples.count; s++) sums[s] += coef * row[samples.rows[s]];
    }
}

static void share_rows(sum_job *job, svm_task *task, double row_cycles, size_t least_rows) {
    job->rows_per_task = MAX(least_rows, PANEL * (size_t)(TASK_CYCLES / PANEL / (row_cycles + 1)));
    size_t tasks = (job->targets.count + job->rows_per_task - 1) / job->rows_per_task;
    svm_team_run(job->team, task, job, tasks, row_cycles * job->targets.count);
}

static void share_kernels(sum_job *job, double row_cycles) {
    bool wide = packed_bytes(job->machines) > PACKED_BYTES && job->targets.count >= 4 * WIDE_PANELS * PANEL;
    job->panels = wide ? WIDE_PANELS : 1;
    share_rows(job, sum_kernels, row_cycles, job->panels * PANEL);
}

void svm_expand(svm_team *team, const svm_space *space, svm_samples sources, const double *coef,
                svm_samples targets, double *sums) {
    memset(sums, 0, targets.count * sizeof *sums);
    if (!sources.count || !targets.count) return;
    kaf_svm_machines machine = {.coef = coef, .features = space->features, .machines = 1};
    sum_job job = {team, space, code_for(&machine), &machine, sources, targets, .values = sums};
    if (space->kernel.kind == KAF_SVM_PRECOMPUTED) {
        share_rows(&job, sum_precomputed, 2.0 * sources.count, 1024);
        return;
    }
    bool linear = space->kernel.kind == KAF_SVM_LINEAR;
    size_t vector_bytes = (space->features + 1) * sizeof(double);
    size_t batch = linear ? 1 : MIN(sources.count, MAX(10, PACKED_BYTES / vector_bytes / STRIP) * STRIP);
    double *vectors = svm_team_alloc(team, batch, vector_bytes);
    if (!(machine.vectors = vectors)) return;
    if (linear) {
        ISA_PICK(svm_spaces)->combine(space, sources, coef, vectors);
        share_rows(&job, sum_linear, 8 + space->features / 2.0, PANEL);
    }
    for (size_t first = 0; !linear && first < sources.count; first += batch) {
        svm_samples some = svm_slice(space, sources, first, batch);
        job.code->pack_vectors(space, some, vectors);
        machine.coef = coef + first, machine.size = some.count;
        share_kernels(&job, some.count * svm_value_cycles(space) + space->features);
    }
    free(vectors);
}

kaf_svm_model *kaf_svm_model_new(const kaf_svm_machines *machines) {
    size_t features = machines->features;
    kaf_svm_model *model = malloc(sizeof *model + features * sizeof(double) + packed_bytes(machines));
    if (!model) return NULL;
    model->machines = *machines;
    model->machines.vectors = model->storage + features;
    model->space = (svm_space){machines->kernel, features, .centre = model->storage};
    svm_samples vectors = {machines->vectors, NULL, machines->size};
    /* Moving the origin would change a linear kernel's values, so it gets no centre. */
    svm_samples surveyed = machines->kernel.kind == KAF_SVM_RBF ? vectors : (svm_samples){0};
    ISA_PICK(svm_spaces)->survey(&model->space, surveyed, NULL);
    code_for(machines)->pack_vectors(&model->space, vectors, model->storage + features);
    return model;
}

void kaf_svm_model_free(kaf_svm_model *model) { free(model); }

kaf_svm_error kaf_svm_decide(const kaf_svm_model *model, const double *rows, size_t count, int threads,
                             double *values) {
    const kaf_svm_machines *machines = &model->machines;
    svm_team *team = svm_team_open(threads, NULL);
    if (!team) return KAF_SVM_NO_MEMORY;
    for (size_t row = 0; row < count; row++)
        memcpy(values + row * machines->machines, machines->bias, machines->machines * sizeof *values);
    sum_job job = {team, &model->space, code_for(machines), machines, .targets = {rows, NULL, count}, .values = values};
    double value_cycles = svm_value_cycles(&model->space) + machines->classes / 8.0;
    share_kernels(&job, machines->size * value_cycles + machines->features + machines->machines);
    return svm_team_close(team);
}

void kaf_svm_vote(const double *values, size_t count, size_t classes, double *scores) {
    double sums[classes];
    for (size_t row = 0; row < count; row++, scores += classes) {
        for (size_t own = 0; own < classes; own++) scores[own] = sums[own] = 0;
        for (size_t own = 0; own < classes; own++) {
            double wins = 0, sum = 0;
            for (size_t other = own + 1; other < classes; other++, values++) {
                double won = (1 + copysign(1, *values + 0)) / 2; /* 1 from zero up, without a branch */
                wins += won, sum += *values;
                scores[other] += 1 - won, sums[other] -= *values;
            }
            sum += sums[own];
            scores[own] += wins + sum / (3 * (fabs(sum) + 1));
        }
    }
}
