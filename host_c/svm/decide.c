/* Sums of kernel values: a model's decisions, and the solver's updates of its gradient. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum {
    STRIP = 48,            /* vectors whose values against one panel stay in the L1 cache */
    TASK_CYCLES = 60000,   /* the least work for which a thread takes the team's lock */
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
    const kaf_svm_machines *machines;
    svm_samples sources, targets; /* the sources of a precomputed kernel */
    size_t rows_per_task;
    double *values; /* [target][machine], added to */
} sum_job;

static size_t pair_index(size_t a, size_t b, size_t classes) { return a * (2 * classes - a - 1) / 2 + b - a - 1; }

/* sums[machine][PANEL] */
static void sum_panel(const sum_job *job, const double *panel, size_t samples, double *sums) {
    svm_kernel_code *code = ISA_PICK(svm_kernels);
    const kaf_svm_machines *m = job->machines;
    if (!m->coef) {
        code->values(job->space, panel, samples, m->vectors, m->size, sums, PANEL);
        return;
    }
    _Alignas(64) double values[STRIP * PANEL];
    size_t first = 0, coef_rows = m->classes ? m->classes - 1 : m->machines;
    for (size_t own = 0; own < MAX(m->classes, 1); own++)
        for (size_t end = first + (m->classes ? (size_t)m->counts[own] : m->size), count; first < end; first += count) {
            count = MIN(STRIP, end - first);
            code->values(job->space, panel, samples, m->vectors + first * (m->features + 1), count, values, PANEL);
            for (size_t r = 0; r < coef_rows; r++) {
                size_t other = r + (r >= own);
                size_t machine = m->classes ? pair_index(MIN(own, other), MAX(own, other), m->classes) : r;
                code->accumulate(values, samples, m->coef + r * m->size + first, count, sums + machine * PANEL);
            }
        }
}

static void sum_kernels(void *context, size_t index) {
    const sum_job *job = context;
    size_t machines = job->machines->machines, panel_size = (job->space->features + 1) * PANEL;
    double *panel = svm_team_alloc(job->team, panel_size + machines * PANEL, sizeof *panel);
    if (!panel) return;
    double *sums = panel + panel_size;
    size_t first = index * job->rows_per_task, end = MIN(first + job->rows_per_task, job->targets.count);
    for (; first < end; first += PANEL) {
        svm_samples samples = svm_slice(job->space, job->targets, first, PANEL);
        ISA_PICK(svm_kernels)->pack_panels(job->space, samples, panel);
        memset(sums, 0, machines * PANEL * sizeof *sums);
        sum_panel(job, panel, samples.count, sums);
        for (size_t some = 0; some < machines; some += PANEL) /* transposed by squares, which stay in the cache */
            for (size_t s = 0; s < samples.count; s++)
                for (size_t m = some; m < MIN(some + PANEL, machines); m++)
                    job->values[(first + s) * machines + m] += sums[m * PANEL + s];
    }
    free(panel);
}

/* The one vector is the linear kernel's weights. */
static void sum_linear(void *context, size_t index) {
    const sum_job *job = context;
    size_t first = index * job->rows_per_task;
    svm_samples samples = svm_slice(job->space, job->targets, first, job->rows_per_task);
    ISA_PICK(svm_kernels)->project(job->space, samples, job->machines->vectors, job->values + first);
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

void svm_expand(svm_team *team, const svm_space *space, svm_samples sources, const double *coef,
                svm_samples targets, double *sums) {
    memset(sums, 0, targets.count * sizeof *sums);
    if (!sources.count || !targets.count) return;
    kaf_svm_machines machine = {.coef = coef, .features = space->features, .machines = 1};
    sum_job job = {team, space, &machine, sources, targets, .values = sums};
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
        ISA_PICK(svm_kernels)->combine(space, sources, coef, vectors);
        share_rows(&job, sum_linear, 8 + space->features / 2.0, PANEL);
    }
    for (size_t first = 0; !linear && first < sources.count; first += batch) {
        svm_samples some = svm_slice(space, sources, first, batch);
        ISA_PICK(svm_kernels)->pack_vectors(space, some, vectors);
        machine.coef = coef + first, machine.size = some.count;
        share_rows(&job, sum_kernels, some.count * svm_value_cycles(space) + space->features, PANEL);
    }
    free(vectors);
}

kaf_svm_model *kaf_svm_model_new(const kaf_svm_machines *machines) {
    size_t features = machines->features;
    kaf_svm_model *model = malloc(sizeof *model + (features + machines->size * (features + 1)) * sizeof(double));
    if (!model) return NULL;
    model->machines = *machines;
    model->machines.vectors = model->storage + features;
    model->space = (svm_space){machines->kernel, features, .centre = model->storage};
    svm_samples vectors = {machines->vectors, NULL, machines->size};
    /* Moving the origin would change a linear kernel's values, so it gets no centre. */
    svm_samples surveyed = machines->kernel.kind == KAF_SVM_RBF ? vectors : (svm_samples){0};
    ISA_PICK(svm_kernels)->survey(&model->space, surveyed, NULL);
    ISA_PICK(svm_kernels)->pack_vectors(&model->space, vectors, model->storage + features);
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
    sum_job job = {team, &model->space, machines, .targets = {rows, NULL, count}, .values = values};
    double value_cycles = svm_value_cycles(&model->space) + machines->classes / 8.0;
    share_rows(&job, sum_kernels, machines->size * value_cycles + machines->features + machines->machines, PANEL);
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
