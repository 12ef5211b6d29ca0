/* Speech decoding over an asr-fst blob (.wfst), read in place from memory or flash.
 *
 * C99, with no allocation, no global state and no unaligned reads. Licensed under Apache-2.0.
 *
 *     asr_fst_open(&blob, bytes, size);
 *     asr_fst_begin(&search, &blob, &settings, arena, sizeof arena);
 *     for each frame: asr_fst_step(search, log_probs, columns);
 *     asr_fst_end(search, &result);
 */
#ifndef ASR_FST_H
#define ASR_FST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ASR_FST_OK,
    ASR_FST_NOT_A_BLOB,
    ASR_FST_OTHER_VERSION,
    ASR_FST_CUT_SHORT,
    ASR_FST_DAMAGED,         /* from any call; the search cannot go on */
    ASR_FST_BAD_ARGUMENT,    /* a setting out of range, the wrong number of columns, or a step after the end */
    ASR_FST_ARENA_TOO_SMALL, /* from begin */
    ASR_FST_ARENA_FULL,      /* the best path alone fills it: take the partial result, and begin again */
    ASR_FST_NOT_A_NUMBER,    /* the frame holds NaN or plus infinity, and was not read */
    ASR_FST_RESULT_TOO_LONG  /* the result has the words that fit */
} asr_fst_status;

/* An open blob, which any number of searches may share. */
typedef struct {
    uint32_t columns;            /* log-probabilities in a frame */
    uint32_t frame_microseconds; /* 0 if the export was not told */
    int grammar;                 /* whether its LM lists what may be said */
    /* The rest is private. */
    const uint8_t *data;
    struct asr_fst_section {
        uint64_t start, size;
        unsigned width;
    } sections[29];
    uint32_t numbers[18];
} asr_fst_blob;

/* These mean what the options of `asr-fst decode` mean. */
typedef struct {
    float lm_weight, word_penalty, transition_weight, beam;
    uint32_t max_active;
} asr_fst_settings;

#define ASR_FST_DEFAULTS {1.0f, 0.0f, 1.0f, 20.0f, 10000}

typedef struct {
    size_t offset, length; /* in the result's text */
    uint32_t start, end;   /* the first frame, and one past the last */
} asr_fst_word;

typedef struct {
    /* Set by the caller. */
    char *text; /* gets UTF-8 words between spaces, and a closing zero */
    size_t text_size;
    asr_fst_word *words; /* may be NULL */
    size_t max_words;
    /* Set by partial and end. */
    size_t num_words;
    float cost;
    int complete;             /* whether a final state was reached, and every frame could be read */
    uint32_t narrowed_frames; /* on which the arena, and not the settings, dropped paths */
    float misfit;             /* after asr_fst_listen: how badly the worst stretch of frames fits the graph */
} asr_fst_result;

typedef struct asr_fst_search asr_fst_search;

/* Checks the header and the checksum. `data` needs no alignment, and must outlive the blob. */
asr_fst_status asr_fst_open(asr_fst_blob *blob, const void *data, size_t size);

/* Starts an utterance. The search lives in the arena, so there is nothing to free. */
asr_fst_status asr_fst_begin(asr_fst_search **search, const asr_fst_blob *blob, const asr_fst_settings *settings,
                             void *arena, size_t arena_size);

/* Before the first step: lets the utterance hold any number of sentences, or none, and looks for its end. That comes
 * after `pause` frames without a word, or after fewer once it has `longest`. Misfit is measured against a
 * free loop of units, each at `unit_cost`, and each frame is allowed `leak` of it. */
asr_fst_status asr_fst_listen(asr_fst_search *search, uint32_t pause, uint32_t longest, float leak, float unit_cost);

/* Reads one frame. */
asr_fst_status asr_fst_step(asr_fst_search *search, const float *log_probs, size_t columns);

/* Whether a listening search found that the utterance ended with the last frame. */
int asr_fst_at_endpoint(const asr_fst_search *search);

/* The words that have ended on the best path so far. Later frames may change them. */
asr_fst_status asr_fst_partial(asr_fst_search *search, asr_fst_result *result);

/* Ends the utterance, and gives its best words: those so far, if no path reached a final state. */
asr_fst_status asr_fst_end(asr_fst_search *search, asr_fst_result *result);

const char *asr_fst_message(asr_fst_status status);

/* For the runtime's other files: checks the header that all formats share, and lowers `size` to the file's own. */
asr_fst_status asr_fst_check_file(const void *data, size_t *size, const char *magic, uint32_t version, size_t least);

#ifdef __cplusplus
}
#endif
#endif
