/* The yardstick for CPU speed: the filter as a careful programmer writes it in plain C, with sizes fixed at compile
   time, padded feature-major arrays and libmvec's expf. filter_speed.py builds it with -O3 -march=native -ffast-math.

   x has CHANNELS values for each sample. A row's TAPS linear values, which come with a bias, and its FEATURES both
   end at its newest sample. x is readable for 16 values past its end. */
#include <math.h>

#define PADDED(count) ((count + 15) / 16 * 16)
#define ALIGNED __attribute__((aligned(64)))
enum { WIDTH = PADDED(ENTRIES), LINEAR = PADDED(TAPS), WINDOW = TAPS > FEATURES ? TAPS : FEATURES };

int learn(const float *restrict x, const float *restrict y, float *restrict out, long rows, float gamma, float eta,
          float eps, float mu0, float scale) {
    float centres[FEATURES][WIDTH] ALIGNED = {{0}}, alphas[OUTPUTS][WIDTH] ALIGNED = {{0}}, used[WIDTH] ALIGNED = {0};
    float weights[OUTPUTS][LINEAR + 16] ALIGNED = {{0}}, scales[LINEAR + 16] ALIGNED = {0}, biases[OUTPUTS] = {0};
    const float bias = TAPS ? 0.5f : 0;
    int size = 0;
    for (int i = 0; i < TAPS; i++) scales[i] = scale;
    for (long n = 0; n < rows; n++, x += CHANNELS) {
        const float *features = x + WINDOW - FEATURES, *samples = x + WINDOW - TAPS;
        float kernels[WIDTH] ALIGNED, taps[LINEAR + 16] ALIGNED, guesses[OUTPUTS] = {0}, norm = 0, coherence = 0;
        for (int j = 0; j < WIDTH; j++) {
            float distance = 0;
            for (int i = 0; i < FEATURES; i++)
                distance += (features[i] - centres[i][j]) * (features[i] - centres[i][j]);
            kernels[j] = used[j] * expf(-gamma * distance);
            coherence = fmaxf(coherence, kernels[j]);
            norm += kernels[j] * kernels[j];
            for (int o = 0; o < OUTPUTS; o++) guesses[o] += kernels[j] * alphas[o][j];
        }
        for (int i = 0; i < LINEAR; i++) {
            taps[i] = samples[i] * scales[i];
            norm += taps[i] * taps[i];
            for (int o = 0; o < OUTPUTS; o++) guesses[o] += taps[i] * weights[o][i];
        }
        if (coherence < mu0 && size < ENTRIES) {
            for (int i = 0; i < FEATURES; i++) centres[i][size] = features[i];
            used[size] = kernels[size] = 1;
            norm += 1;
            size++;
        }
        const float gain = eta / (eps + bias * bias + norm);
        for (int o = 0; o < OUTPUTS; o++) {
            const float guess = out[n * OUTPUTS + o] = guesses[o] + bias * biases[o];
            const float step = gain * (y[n * OUTPUTS + o] - guess);
            for (int j = 0; j < WIDTH; j++) alphas[o][j] += step * kernels[j];
            for (int i = 0; i < LINEAR; i++) weights[o][i] += step * taps[i];
            biases[o] += step * bias;
        }
    }
    return size;
}
