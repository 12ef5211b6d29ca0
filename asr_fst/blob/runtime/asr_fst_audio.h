/* From samples to words with asr-fst: filterbanks, a streaming network (network.bin), and the search of asr_fst.h.
 *
 * C99, with no allocation and no global state. Both files are read in place. Licensed under Apache-2.0.
 *
 *     asr_fst_open(&blob, ...);  asr_fst_open_network(&network, ...);
 *     asr_fst_start(&recognizer, &network, &blob, &options, arena, sizeof arena);
 *     while there are samples:
 *         asr_fst_hear(recognizer, &samples, &count, &result, &event);    and act on the event
 *     do asr_fst_finish(recognizer, &result, &event); while (event);
 */
#ifndef ASR_FST_AUDIO_H
#define ASR_FST_AUDIO_H

#include "asr_fst.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An open network, which any number of recognisers may share. */
typedef struct {
    uint32_t sample_rate, columns;
    uint32_t frame_samples; /* from one frame of the output to the next */
    size_t memory;          /* bytes of the arena that features and network take; the search has the rest */
    /* The rest is private. */
    const uint8_t *data;
    size_t size;
    uint32_t numbers[33];
    size_t past, scratch, levels;
} asr_fst_network;

/* Checks the header, the checksum and all sizes. `data` needs no alignment, and must outlive the network. */
asr_fst_status asr_fst_open_network(asr_fst_network *network, const void *data, size_t size);

/* ---- The recogniser ---- */

typedef struct {
    asr_fst_settings search;
    float pause;      /* seconds without a word that end an utterance */
    float longest;    /* seconds after which a far shorter pause does */
    float max_misfit; /* with a grammar, an utterance that has more is no match */
    float leak;       /* the misfit that each second is allowed */
    float unit_cost;  /* of each unit in the free loop, against which misfit is measured */
} asr_fst_options;

typedef enum {
    ASR_FST_NOTHING, /* all the samples have been heard */
    ASR_FST_WORDS,   /* an utterance has ended, and the result has its words */
    ASR_FST_NO_MATCH /* an utterance has ended that is not in the grammar; the result has no words */
} asr_fst_event;

typedef struct asr_fst_recognizer asr_fst_recognizer;

/* Starts on new audio. The recogniser lives in the arena, so there is nothing to free. */
asr_fst_status asr_fst_start(asr_fst_recognizer **recognizer, const asr_fst_network *network, const asr_fst_blob *blob,
                             const asr_fst_options *options, void *arena, size_t arena_size);

/* Hears samples until an event, and moves `samples` and `count` past them. Words' frames count from the start. */
asr_fst_status asr_fst_hear(asr_fst_recognizer *recognizer, const int16_t **samples, size_t *count,
                            asr_fst_result *result, asr_fst_event *event);

/* The words of the utterance that has not ended. They may change. */
asr_fst_status asr_fst_so_far(asr_fst_recognizer *recognizer, asr_fst_result *result);

/* Ends the audio. Each call gives one of the last events, and then ASR_FST_NOTHING. */
asr_fst_status asr_fst_finish(asr_fst_recognizer *recognizer, asr_fst_result *result, asr_fst_event *event);

/* ---- Features and network alone ---- */

typedef struct asr_fst_stream asr_fst_stream;

/* Starts on new audio, in `network->memory` bytes. */
asr_fst_stream *asr_fst_start_stream(const asr_fst_network *network, void *memory);

/* The next frame of log-probabilities, or NULL once all the samples are heard. It lasts until the next call. */
const float *asr_fst_next_frame(asr_fst_stream *stream, const int16_t **samples, size_t *count);

/* Ends the audio. Each call gives one of the last frames, and then NULL. */
const float *asr_fst_last_frame(asr_fst_stream *stream);

#ifdef __cplusplus
}
#endif
#endif
