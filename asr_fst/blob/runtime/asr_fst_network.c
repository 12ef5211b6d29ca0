/* The filterbank and the streaming network behind asr_fst_audio.h. Licensed under Apache-2.0.
 *
 * It follows asr-fst's nn/streaming.py, one step at a time. Matrices are int8 with a scale for each row, and their
 * inputs are rounded to int16. The file holds its parts in the order in which a step reads them (see blob-format.md).
 * Inner loops are plain sums over arrays, which compilers vectorise at -O3.
 */
#include <string.h>

#include "asr_fst_audio.h"

enum { KERNEL_TIME, STRIDE_TIME, KERNEL_BINS, STRIDE_BINS, PADDING, CHANNELS, SHAPE };
enum {
    SAMPLE_RATE, WINDOW, HOP, FFT, BINS, STRIDE, DELAY, QUIET_STEPS, VOICE_FROM, VOICE_TO,
    WIDTH, HIDDEN, BLOCKS, KERNEL, COLUMNS, SHAPES,
    MAX_CONVOLUTIONS = 3, NUM_NUMBERS = SHAPES + MAX_CONVOLUTIONS * SHAPE
};
enum { RISE, LOUDNESS, MEMORY, GAIN_PRIOR, VOICE_PRIOR, LOWEST, CEILING, INPUT_SCALE, FLOOR, ADAPTS, NUM_CONSTANTS };
enum { COSINE, SINE, LOWER_BIN, LOWER_WEIGHT, UPPER_WEIGHT, FREQUENCY };
enum { VERSION = 1, NUMBERS_END = 24 + 4 * NUM_NUMBERS, LARGEST = 1 << 17, LANES = 8 };

typedef const uint8_t *Bytes;

struct asr_fst_stream {
    const asr_fst_network *network;
    const uint32_t *n;
    float constant[NUM_CONSTANTS];
    uint64_t samples, frames, steps; /* so far */
    float heard, total;              /* the frames of speech that the means remember, and their weight */
    float share, trust;              /* of this step in the means, and of the blocks' means in their frames */
    float *ring, *group;             /* the last FFT samples, and the features of this step */
    float *past, *x, *y;             /* all the state, and two vectors of scratch */
    int16_t *levels;                 /* a matrix's input */
    Bytes tables, layers;
    Bytes at;    /* the next part of the file that this step reads */
    float *kept; /* the next part of the state */
};
typedef asr_fst_stream Stream;

/* ---- Arithmetic ---- */

static inline uint32_t whole(Bytes bytes, size_t index) {
    const uint32_t one = 1;
    uint32_t value;
    memcpy(&value, bytes + 4 * index, 4);
    if (*(const char *)&one) return value;
    return value >> 24 | (value >> 8 & 0xFF00) | (value & 0xFF00) << 8 | value << 24;
}

static inline float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

static inline float real(Bytes bytes, size_t index) { return from_bits(whole(bytes, index)); }

/* Each gives its second argument if the first is NaN. */
static inline float at_least(float value, float least) { return value > least ? value : least; }
static inline float at_most(float value, float most) { return value < most ? value : most; }

static inline float exponential(float x) {
    x = at_most(at_least(x, -87.0f), 87.0f);
    int32_t exponent = (int32_t)(x * 1.44269504f + 127.5f);
    float r = x - (float)(exponent - 127) * 0.693147181f;
    float series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f))))));
    return series * from_bits((uint32_t)exponent << 23);
}

/* Of a positive number. */
static inline float logarithm(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    bits += 0x3F800000 - 0x3F3504F3; /* so that the mantissa lies around 1 */
    float mantissa = from_bits((bits & 0x7FFFFF) + 0x3F3504F3), t = (mantissa - 1) / (mantissa + 1), u = t * t;
    return ((float)(bits >> 23) - 127) * 0.693147181f + 2 * t * (1 + u * (1 / 3.0f + u * (1 / 5.0f + u * (1 / 7.0f))));
}

static float mean(const float *x, size_t count) {
    float sums[LANES] = {0}, sum = 0;
    size_t index = 0;
    for (; index + LANES <= count; index += LANES)
        for (size_t lane = 0; lane < LANES; lane++) sums[lane] += x[index + lane];
    for (; index < count; index++) sum += x[index];
    for (size_t lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum / (float)count;
}

/* ---- The file ---- */

static const uint32_t *shape_of(const uint32_t *n, unsigned layer) {
    return layer < MAX_CONVOLUTIONS && n[SHAPES + SHAPE * layer + CHANNELS] ? n + SHAPES + SHAPE * layer : NULL;
}

static uint32_t bins_after(const uint32_t *shape, uint32_t bins) {
    return (bins + 2 * shape[PADDING] - shape[KERNEL_BINS]) / shape[STRIDE_BINS] + 1;
}

static uint64_t matrix_bytes(uint64_t rows, uint64_t columns) { return rows * (8 + columns); }
static size_t table_bytes(const uint32_t *n) { return 4 * (n[WINDOW] + (1 + FREQUENCY) * (size_t)(n[FFT] / 2)); }
static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

static int read_numbers(asr_fst_network *network) {
    uint32_t *n = network->numbers;
    for (unsigned index = 0; index < NUM_NUMBERS; index++) {
        n[index] = whole(network->data + 24, index);
        if (n[index] > (index == SAMPLE_RATE ? 1L << 20 : index < SHAPES ? LARGEST : 2048)) return 0;
        if (!n[index] && index < SHAPES && index != VOICE_FROM && index != DELAY) return 0;
    }
    return n[HOP] <= n[WINDOW] && n[WINDOW] <= n[FFT] && n[FFT] >= 4 && !(n[FFT] & (n[FFT] - 1)) && n[STRIDE] <= 64 &&
           n[VOICE_FROM] < n[VOICE_TO] && n[VOICE_TO] <= n[BINS] && n[BINS] <= 2048;
}

/* Walks the layers as a step does, to check the file's size and to find how much memory they need. */
static int measure(asr_fst_network *network) {
    const uint32_t *n = network->numbers, *shape;
    uint32_t times = n[STRIDE], bins = n[BINS], channels = 1;
    uint64_t width = n[WIDTH], bytes = NUMBERS_END + 4 * NUM_CONSTANTS + table_bytes(n) + 4 * (uint64_t)bins;
    uint64_t past = n[QUIET_STEPS] + bins, levels = larger(width, n[HIDDEN]);
    uint64_t scratch = larger(larger(levels, n[COLUMNS]), larger(n[FFT], (uint64_t)times * bins + 1));
    for (unsigned layer = 0; (shape = shape_of(n, layer)); layer++) {
        if (!shape[STRIDE_TIME] || times % shape[STRIDE_TIME] || shape[KERNEL_TIME] < shape[STRIDE_TIME] ||
            !shape[STRIDE_BINS] || !shape[KERNEL_BINS] || shape[KERNEL_BINS] > bins + 2 * shape[PADDING])
            return 0;
        bytes += matrix_bytes(shape[CHANNELS], (uint64_t)shape[KERNEL_TIME] * shape[KERNEL_BINS] * channels);
        past += (uint64_t)shape[KERNEL_TIME] * bins * channels;
        levels = larger(levels, (uint64_t)shape[KERNEL_TIME] * (bins + 2 * shape[PADDING]) * channels);
        times /= shape[STRIDE_TIME], bins = bins_after(shape, bins), channels = shape[CHANNELS];
        scratch = larger(scratch, (uint64_t)times * bins * channels);
    }
    bytes += matrix_bytes(width, (uint64_t)bins * channels);
    for (uint32_t block = 0; block < n[BLOCKS]; block++) {
        if (bytes + 4 > network->size || whole(network->data + bytes, 0) >= n[KERNEL]) return 0;
        bytes += 4 + 4 * width * (n[KERNEL] + 3) + matrix_bytes(n[HIDDEN], width) + matrix_bytes(width, n[HIDDEN]);
        past += width * (n[KERNEL] + 1);
    }
    bytes += 8 * width + matrix_bytes(n[COLUMNS], width);
    levels = larger(levels, scratch);
    if (times != 1 || bytes != network->size || levels > 1L << 22 || past > 1L << 26) return 0;
    network->past = (size_t)past, network->scratch = (size_t)scratch, network->levels = (size_t)levels;
    uint64_t floats = n[FFT] + n[STRIDE] * n[BINS] + past + 2 * scratch;
    network->memory = 8 + sizeof(Stream) + (size_t)(4 * floats + 2 * levels);
    return 1;
}

asr_fst_status asr_fst_open_network(asr_fst_network *network, const void *data, size_t size) {
    asr_fst_status status = asr_fst_check_file(data, &size, "ASRWNET\n", VERSION, NUMBERS_END);
    memset(network, 0, sizeof *network);
    if (status) return status;
    network->data = data;
    network->size = size;
    if (!read_numbers(network) || !measure(network)) {
        network->data = NULL;
        return ASR_FST_DAMAGED;
    }
    network->sample_rate = network->numbers[SAMPLE_RATE];
    network->columns = network->numbers[COLUMNS];
    network->frame_samples = network->numbers[HOP] * network->numbers[STRIDE];
    return ASR_FST_OK;
}

static Bytes next_part(Stream *s, size_t bytes) { return (s->at += bytes) - bytes; }
static float *next_state(Stream *s, size_t floats) { return (s->kept += floats) - floats; }

/* ---- The filterbank, as Kaldi computes it with snip_edges off ---- */

/* In place; the result is in bit-reversed order. `turns` holds the cosines of half a circle, and then the sines. */
static void fourier(float *restrict re, float *restrict im, size_t size, Bytes turns) {
    for (size_t half = size / 2, step = 1; half; half /= 2, step *= 2) {
        for (size_t k = 0; k < half; k++) {
            float cosine = real(turns, k * step), sine = real(turns, size / 2 + k * step);
            for (size_t a = k, b = k + half; a < size; a += 2 * half, b += 2 * half) {
                float x = re[a] - re[b], y = im[a] - im[b];
                re[a] += re[b], im[a] += im[b];
                re[b] = x * cosine + y * sine, im[b] = y * cosine - x * sine;
            }
        }
    }
}

/* The first sample of the next frame, which may lie before the audio. */
static int64_t frame_start(const Stream *s) {
    return (int64_t)(s->frames * s->n[HOP]) + s->n[HOP] / 2 - s->n[WINDOW] / 2;
}

static void read_window(const Stream *s, float *window) {
    int64_t start = frame_start(s), end = (int64_t)s->samples;
    uint32_t length = s->n[WINDOW], last = s->n[FFT] - 1;
    for (uint32_t index = 0; index < length; index++) window[index] = s->ring[((uint32_t)start + index) & last];
    if (start >= 0 && start + length <= end) return;
    for (uint32_t index = 0; index < length; index++) {
        int64_t at = start + index; /* past either end, the audio is mirrored */
        while (at < 0 || at >= end) at = at < 0 ? -at - 1 : 2 * end - 1 - at;
        window[index] = s->ring[(uint32_t)at & last];
    }
}

/* Four times the power at one frequency. The even samples were the FFT's real parts and the odd ones its imaginary
 * parts, so each frequency must be told apart from its mirror image. */
static float power(const float *re, const float *im, size_t own, size_t mirror, Bytes frequency) {
    float cosine = real(frequency, COSINE), sine = real(frequency, SINE);
    float odd_re = im[own] + im[mirror], odd_im = re[mirror] - re[own];
    float x = re[own] + re[mirror] + odd_re * cosine + odd_im * sine;
    float y = im[own] - im[mirror] + odd_im * cosine - odd_re * sine;
    return x * x + y * y;
}

static void filterbank(Stream *s, float *features) {
    size_t half = s->n[FFT] / 2, length = s->n[WINDOW], bins = s->n[BINS];
    Bytes turns = s->tables + 4 * length, frequency = turns + 4 * half;
    float *window = s->y, *re = s->x, *im = re + half;
    read_window(s, window);
    float offset = (1 - 0.97f) * mean(window, length); /* what pre-emphasis leaves of the mean */
    for (size_t index = length; index--;)
        window[index] = (window[index] - 0.97f * window[index - (index > 0)] - offset) * real(s->tables, index);
    memset(window + length, 0, 4 * (2 * half - length));
    for (size_t index = 0; index < half; index++) re[index] = window[2 * index], im[index] = window[2 * index + 1];
    fourier(re, im, half, turns);
    memset(features, 0, 4 * bins);
    for (size_t place = 0, octave = 1; place < half; place++, frequency += 4 * FREQUENCY) {
        if (place == 2 * octave) octave = place; /* in bit-reversed order, mirror images face each other in these */
        float own = power(re, im, place, place ? 3 * octave - 1 - place : 0, frequency) / 4;
        uint32_t bin = whole(frequency, LOWER_BIN);
        if (bin >= bins - 1) continue;
        features[bin] += own * real(frequency, LOWER_WEIGHT);
        features[bin + 1] += own * real(frequency, UPPER_WEIGHT);
    }
    for (size_t bin = 0; bin < bins; bin++) features[bin] = logarithm(at_least(features[bin], 1.1920929e-7f));
}

/* ---- Layers ---- */

/* What brings these values to the range of int16, or to less if a sum of `terms` products could overflow. */
static float gain_for(const float *x, size_t count, size_t terms) {
    int32_t peak = 0, most = (int32_t)(INT32_MAX / 128 / terms) - 1;
    for (size_t index = 0; index < count; index++) {
        int32_t bits; /* without their signs, floats are ordered as their bits are */
        memcpy(&bits, x + index, 4);
        peak = (bits & INT32_MAX) > peak ? bits & INT32_MAX : peak;
    }
    return peak >= 0x7F800000 ? 0.0f : at_most((float)most, 32000.0f) / at_least(from_bits((uint32_t)peak), 1e-20f);
}

static inline void quantise(int16_t *restrict levels, const float *restrict x, size_t count, float gain) {
    if (gain == 0) { /* there is an infinity or a NaN */
        memset(levels, 0, 2 * count);
        return;
    }
    for (size_t index = 0; index < count; index++)
        levels[index] = (int16_t)((int32_t)(x[index] * gain + 32768.5f) - 32768);
}

#if defined(__ARM_FEATURE_SIMD32) && defined(__ARMEL__) && defined(__GNUC__) && !defined(__ARM_NEON)
/* A Cortex-M4 has no vectors, but it widens bytes 0 and 2 of a word, or 1 and 3, and multiplies such a pair at once. */
enum { ROWS = 2 };

/* Swaps the middle two of every four levels, to match those pairs, or back. */
static void arrange(int16_t *levels, size_t count) {
    for (size_t index = 0; index + 4 <= count; index += 4) {
        int16_t second = levels[index + 1];
        levels[index + 1] = levels[index + 2], levels[index + 2] = second;
    }
}

static inline int32_t add_four(int32_t sum, uint32_t weights, uint32_t even, uint32_t odd) {
    uint32_t pair;
    __asm__("sxtb16 %1, %2\n smlad %0, %1, %3, %0\n sxtb16 %1, %2, ror #8\n smlad %0, %1, %4, %0"
            : "+&r"(sum), "=&r"(pair) : "r"(weights), "r"(even), "r"(odd));
    return sum;
}

static inline void sum_rows(int32_t *sums, const int8_t *a, size_t rows, const int16_t *levels, size_t count) {
    const int8_t *b = a + (rows > 1) * count;
    int32_t sum_a = 0, sum_b = 0;
    for (const int8_t *end = a + count / 4 * 4; a != end; a += 4, b += 4, levels += 4) {
        uint32_t even = whole((Bytes)levels, 0), odd = whole((Bytes)levels, 1);
        sum_a = add_four(sum_a, whole((Bytes)a, 0), even, odd);
        sum_b = add_four(sum_b, whole((Bytes)b, 0), even, odd);
    }
    for (size_t index = 0; index < count % 4; index++)
        sum_a += levels[index] * a[index], sum_b += levels[index] * b[index];
    sums[0] = sum_a, sums[1] = sum_b;
}
#else
enum { ROWS = 4 };

static void arrange(int16_t *levels, size_t count) { (void)levels, (void)count; }

/* The first rows of those that are left share each load of the levels. */
static inline void sum_rows(int32_t *sums, const int8_t *a, size_t rows, const int16_t *levels, size_t count) {
    const int8_t *b = a + (rows > 1) * count, *c = b + (rows > 2) * count, *d = c + (rows > 3) * count;
    int32_t sum_a = 0, sum_b = 0, sum_c = 0, sum_d = 0;
    for (size_t index = 0; index < count; index++) {
        sum_a += levels[index] * (int16_t)a[index];
        sum_b += levels[index] * (int16_t)b[index];
        sum_c += levels[index] * (int16_t)c[index];
        sum_d += levels[index] * (int16_t)d[index];
    }
    sums[0] = sum_a, sums[1] = sum_b, sums[2] = sum_c, sums[3] = sum_d;
}
#endif

/* A matrix is each row's scale, each row's bias, and then the rows. */
static void multiply(float *out, Bytes matrix, size_t rows, int16_t *levels, size_t count, float gain) {
    const int8_t *weights = (const int8_t *)matrix + 8 * rows;
    float unit = 1 / gain;
    arrange(levels, count);
    for (size_t row = 0; row < rows; row += ROWS) {
        int32_t sums[ROWS];
        sum_rows(sums, weights + row * count, rows - row, levels, count);
        for (size_t k = 0; k < ROWS && row + k < rows; k++) out[row + k] = (float)sums[k];
    }
    arrange(levels, count);
    for (size_t row = 0; row < rows; row++) out[row] = out[row] * unit * real(matrix, row) + real(matrix, rows + row);
}

/* In place. */
static void linear(Stream *s, float *x, size_t inputs, size_t outputs) {
    float gain = gain_for(x, inputs, inputs);
    quantise(s->levels, x, inputs, gain);
    multiply(x, next_part(s, (size_t)matrix_bytes(outputs, inputs)), outputs, s->levels, inputs, gain);
}

static void rectify(float *x, size_t count) {
    for (size_t index = 0; index < count; index++) x[index] = at_least(x[index], 0);
}

/* Moves the `count` values of a window on by `fresh` new ones. */
static void slide(float *window, size_t count, const float *values, size_t fresh) {
    memmove(window, window + fresh, 4 * (count - fresh));
    memcpy(window + count - fresh, values, 4 * fresh);
}

/* From `times` x bins x channels in x to the same there. Levels are laid out by bin, so a patch is one run of them. */
static void convolve(Stream *s, const uint32_t *shape, uint32_t times, uint32_t bins, uint32_t channels) {
    size_t frame = (size_t)bins * channels, span = shape[KERNEL_TIME], column = span * channels;
    size_t patch = shape[KERNEL_BINS] * column, outputs = shape[CHANNELS], places = bins_after(shape, bins);
    Bytes matrix = next_part(s, (size_t)matrix_bytes(outputs, patch));
    float *window = next_state(s, span * frame), *out = s->y;
    memset(s->levels, 0, 2 * (bins + 2 * shape[PADDING]) * column);
    for (size_t time = 0; time < times; time += shape[STRIDE_TIME]) {
        slide(window, span * frame, s->x + time * frame, shape[STRIDE_TIME] * frame);
        float gain = gain_for(window, span * frame, patch);
        for (size_t row = 0; row < span; row++) {
            int16_t *levels = s->levels + shape[PADDING] * column + row * channels;
            const float *values = window + row * frame;
            if (channels == 1) /* the same, but with no loop for each bin */
                for (size_t bin = 0; bin < bins; bin++) quantise(levels + bin * column, values + bin, 1, gain);
            else
                for (size_t bin = 0; bin < bins; bin++)
                    quantise(levels + bin * column, values + bin * channels, channels, gain);
        }
        for (size_t place = 0; place < places; place++, out += outputs)
            multiply(out, matrix, outputs, s->levels + place * shape[STRIDE_BINS] * column, patch, gain);
    }
    rectify(s->y, (size_t)(out - s->y));
    memcpy(s->x, s->y, 4 * (size_t)(out - s->y));
}

static void layer_norm(Stream *s, float *restrict x, float *restrict scratch) {
    size_t width = s->n[WIDTH];
    Bytes weights = next_part(s, 8 * width);
    float centre = mean(x, width);
    for (size_t index = 0; index < width; index++) scratch[index] = (x[index] - centre) * (x[index] - centre);
    float scale = exponential(-0.5f * logarithm(mean(scratch, width) + 1e-5f));
    for (size_t index = 0; index < width; index++)
        x[index] = (x[index] - centre) * scale * real(weights, index) + real(weights, width + index);
}

static void residual_block(Stream *s) {
    size_t width = s->n[WIDTH], kernel = s->n[KERNEL], ahead = whole(next_part(s, 4), 0);
    Bytes weights = next_part(s, 4 * width * (kernel + 1));
    float *restrict window = next_state(s, kernel * width), *restrict means = next_state(s, width), *restrict y = s->y;
    float share = s->share, trust = s->trust;
    slide(window, kernel * width, s->x, width);
    for (size_t index = 0; index < width; index++) y[index] = real(weights, kernel * width + index);
    for (size_t row = 0; row < kernel * width; row += width)
        for (size_t index = 0; index < width; index++) y[index] += window[row + index] * real(weights, row + index);
    for (size_t index = 0; index < width; index++) {
        means[index] += share * (y[index] - means[index]);
        y[index] -= trust * means[index];
    }
    layer_norm(s, y, s->x);
    linear(s, y, width, s->n[HIDDEN]);
    rectify(y, s->n[HIDDEN]);
    linear(s, y, s->n[HIDDEN], width);
    const float *own = window + (kernel - 1 - ahead) * width;
    for (size_t index = 0; index < width; index++) s->x[index] = own[index] + y[index];
}

/* ---- A step ---- */

/* Finds how much this step counts in the running means, from its level and that level less the usual one. */
static void weigh_step(Stream *s, float level, float above_usual) {
    const float *constant = s->constant;
    float *depths = next_state(s, s->n[QUIET_STEPS]), depth = constant[CEILING] - level, deepest = depth;
    slide(depths, s->n[QUIET_STEPS], &depth, 1);
    for (uint32_t index = 0; index < s->n[QUIET_STEPS]; index++) deepest = at_least(depths[index], deepest);
    float speech = at_most(at_least((deepest - depth) / constant[RISE] - 1, 0), 1) * (float)s->n[STRIDE];
    float kept = exponential(-speech / constant[MEMORY]);
    float weight = speech * exponential(constant[LOUDNESS] * above_usual);
    s->heard = s->heard * kept + speech;
    s->total = s->total * kept + weight;
    s->share = weight / at_least(s->total, 1e-12f);
    s->trust = constant[ADAPTS] * s->heard / (s->heard + constant[VOICE_PRIOR]);
}

/* Puts the step's features, less their running mean, in x. */
static void normalise(Stream *s) {
    size_t bins = s->n[BINS], stride = s->n[STRIDE], first = s->n[VOICE_FROM], voiced = s->n[VOICE_TO] - first;
    Bytes usual = next_part(s, 4 * bins);
    float *frame = s->y, *means = next_state(s, bins);
    memset(frame, 0, 4 * bins);
    for (size_t row = 0; row < stride * bins; row += bins)
        for (size_t bin = 0; bin < bins; bin++) frame[bin] += s->group[row + bin] / (float)stride;
    float level = mean(frame + first, voiced);
    for (size_t bin = 0; bin < bins; bin++) frame[bin] -= real(usual, bin);
    weigh_step(s, level, mean(frame + first, voiced));
    for (size_t bin = 0; bin < bins; bin++) means[bin] += s->share * (frame[bin] - means[bin]);
    float gain = mean(means, bins), known_gain = gain * s->heard / (s->heard + s->constant[GAIN_PRIOR]);
    float trust = s->heard / (s->heard + s->constant[VOICE_PRIOR]), scale = s->constant[INPUT_SCALE];
    for (size_t bin = 0; bin < bins; bin++) frame[bin] = real(usual, bin) + known_gain + (means[bin] - gain) * trust;
    for (size_t row = 0; row < stride * bins; row += bins)
        for (size_t bin = 0; bin < bins; bin++)
            s->x[row + bin] = at_least(s->group[row + bin] - frame[bin], s->constant[LOWEST]) * scale;
}

static void log_softmax(float *x, float *scratch, size_t count) {
    float highest = x[0];
    for (size_t index = 0; index < count; index++) highest = at_least(x[index], highest);
    for (size_t index = 0; index < count; index++) scratch[index] = exponential(x[index] - highest);
    float total = highest + logarithm(mean(scratch, count) * (float)count);
    for (size_t index = 0; index < count; index++) x[index] -= total;
}

static void step(Stream *s) {
    const uint32_t *n = s->n, *shape;
    uint32_t times = n[STRIDE], bins = n[BINS], channels = 1;
    s->at = s->layers;
    s->kept = s->past;
    normalise(s);
    for (unsigned layer = 0; (shape = shape_of(n, layer)); layer++) {
        convolve(s, shape, times, bins, channels);
        times /= shape[STRIDE_TIME], bins = bins_after(shape, bins), channels = shape[CHANNELS];
    }
    linear(s, s->x, (size_t)bins * channels, n[WIDTH]);
    for (uint32_t block = 0; block < n[BLOCKS]; block++) residual_block(s);
    layer_norm(s, s->x, s->y);
    linear(s, s->x, n[WIDTH], n[COLUMNS]);
    log_softmax(s->x, s->y, n[COLUMNS]);
}

/* Adds a frame of the audio's features, or of digital silence. Returns whether x then has a frame of the output. */
static int add_frame(Stream *s, int silent) {
    uint32_t row = (uint32_t)(s->frames - s->steps * s->n[STRIDE]);
    float *features = s->group + row * s->n[BINS];
    if (silent)
        for (uint32_t bin = 0; bin < s->n[BINS]; bin++) features[bin] = s->constant[FLOOR];
    else
        filterbank(s, features);
    s->frames++;
    if (row + 1 < s->n[STRIDE]) return 0;
    step(s);
    return ++s->steps > s->n[DELAY];
}

/* ---- A stream ---- */

asr_fst_stream *asr_fst_start_stream(const asr_fst_network *network, void *memory) {
    const uint32_t *n = network->numbers;
    Stream *s = (void *)((char *)memory + (8 - (uintptr_t)memory % 8) % 8);
    memset(memory, 0, network->memory);
    *s = (Stream){.network = network, .n = n, .at = network->data + NUMBERS_END, .kept = (float *)(s + 1)};
    for (unsigned index = 0; index < NUM_CONSTANTS; index++) s->constant[index] = real(next_part(s, 4), 0);
    s->tables = next_part(s, table_bytes(n));
    s->layers = s->at;
    s->ring = next_state(s, n[FFT]);
    s->group = next_state(s, n[STRIDE] * n[BINS]);
    s->past = next_state(s, network->past);
    s->x = next_state(s, network->scratch);
    s->y = next_state(s, network->scratch);
    s->levels = (void *)s->kept;
    return s;
}

const float *asr_fst_next_frame(asr_fst_stream *s, const int16_t **samples, size_t *count) {
    for (;;) {
        uint64_t needed = (uint64_t)(frame_start(s) + s->n[WINDOW]);
        for (; s->samples < needed; --*count) {
            if (!*count) return NULL;
            s->ring[s->samples++ & (s->n[FFT] - 1)] = (float)*(*samples)++ / 32768;
        }
        if (add_frame(s, 0)) return s->x;
    }
}

const float *asr_fst_last_frame(asr_fst_stream *s) {
    uint64_t frames = s->samples ? (s->samples + s->n[HOP] / 2) / s->n[HOP] : 0;
    uint64_t steps = (frames + s->n[STRIDE] - 1) / s->n[STRIDE] + s->n[DELAY];
    while (s->steps < steps)
        if (add_frame(s, s->frames >= frames)) return s->x;
    return NULL;
}
