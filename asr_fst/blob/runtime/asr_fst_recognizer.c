/* The recogniser of asr_fst_audio.h: it hands the network's frames to a listening search. Licensed under Apache-2.0. */
#include "asr_fst_audio.h"

struct asr_fst_recognizer {
    const asr_fst_blob *blob;
    asr_fst_options options;
    asr_fst_stream *stream;
    asr_fst_search *search;
    void *arena; /* the search's */
    size_t arena_size;
    float frame_seconds;
    uint32_t first, frames; /* of the utterance; they wrap after some years */
    int finishing, finished;
};
typedef asr_fst_recognizer Recognizer;

/* 0, which the search refuses, if the time is out of range. */
static uint32_t frames_in(const Recognizer *r, float seconds) {
    float frames = seconds / r->frame_seconds + 0.5f;
    return !(seconds > 0 && frames < 1e9f) ? 0 : frames < 1 ? 1 : (uint32_t)frames;
}

static asr_fst_status begin_utterance(Recognizer *r) {
    const asr_fst_options *options = &r->options;
    asr_fst_status status = asr_fst_begin(&r->search, r->blob, &options->search, r->arena, r->arena_size);
    r->first += r->frames;
    r->frames = 0;
    if (status) return status;
    return asr_fst_listen(r->search, frames_in(r, options->pause), frames_in(r, options->longest),
                          options->leak * r->frame_seconds, options->unit_cost);
}

/* Rejects a result, or else counts its frames from the start of the audio. */
static asr_fst_event judge(const Recognizer *r, asr_fst_result *result) {
    if (r->blob->grammar && result->misfit > r->options.max_misfit) {
        result->text[0] = '\0';
        result->num_words = 0;
        return ASR_FST_NO_MATCH;
    }
    for (size_t index = 0; result->words && index < result->num_words; index++) {
        result->words[index].start += r->first;
        result->words[index].end += r->first;
    }
    return result->num_words ? ASR_FST_WORDS : ASR_FST_NOTHING;
}

static asr_fst_status end_utterance(Recognizer *r, asr_fst_result *result, asr_fst_event *event) {
    asr_fst_status status = asr_fst_end(r->search, result);
    if (status && status != ASR_FST_RESULT_TOO_LONG) return status;
    *event = judge(r, result);
    asr_fst_status next = begin_utterance(r);
    return next ? next : *event == ASR_FST_NO_MATCH ? ASR_FST_OK : status;
}

/* An utterance also ends when its words fill the arena. */
static asr_fst_status read_frame(Recognizer *r, const float *frame, asr_fst_result *result, asr_fst_event *event) {
    asr_fst_status status = asr_fst_step(r->search, frame, r->blob->columns);
    r->frames++;
    if (status == ASR_FST_ARENA_FULL || (!status && asr_fst_at_endpoint(r->search)))
        return end_utterance(r, result, event);
    return status;
}

asr_fst_status asr_fst_start(asr_fst_recognizer **recognizer, const asr_fst_network *network, const asr_fst_blob *blob,
                             const asr_fst_options *options, void *arena, size_t arena_size) {
    size_t skip = (8 - (uintptr_t)arena % 8) % 8, used = skip + sizeof(Recognizer) + network->memory;
    *recognizer = NULL;
    if (!network->data || network->columns != blob->columns || !(options->max_misfit >= 0)) return ASR_FST_BAD_ARGUMENT;
    if (!arena || arena_size < used) return ASR_FST_ARENA_TOO_SMALL;
    Recognizer *r = (void *)((char *)arena + skip);
    *r = (Recognizer){.blob = blob, .options = *options, .arena = (char *)arena + used};
    r->arena_size = arena_size - used;
    r->frame_seconds = (float)network->frame_samples / (float)network->sample_rate;
    r->stream = asr_fst_start_stream(network, r + 1);
    asr_fst_status status = begin_utterance(r);
    if (!status) *recognizer = r;
    return status;
}

asr_fst_status asr_fst_hear(asr_fst_recognizer *r, const int16_t **samples, size_t *count, asr_fst_result *result,
                            asr_fst_event *event) {
    asr_fst_status status = r && !r->finishing ? ASR_FST_OK : ASR_FST_BAD_ARGUMENT;
    *event = ASR_FST_NOTHING;
    for (const float *frame; !status && !*event && (frame = asr_fst_next_frame(r->stream, samples, count));)
        status = read_frame(r, frame, result, event);
    return status;
}

asr_fst_status asr_fst_so_far(asr_fst_recognizer *r, asr_fst_result *result) {
    asr_fst_status status = asr_fst_partial(r ? r->search : NULL, result);
    if (!status || status == ASR_FST_RESULT_TOO_LONG) judge(r, result);
    return status;
}

asr_fst_status asr_fst_finish(asr_fst_recognizer *r, asr_fst_result *result, asr_fst_event *event) {
    asr_fst_status status = ASR_FST_OK;
    *event = ASR_FST_NOTHING;
    if (!r) return ASR_FST_BAD_ARGUMENT;
    r->finishing = 1;
    while (!status && !*event && !r->finished) {
        const float *frame = asr_fst_last_frame(r->stream);
        r->finished = !frame;
        status = frame ? read_frame(r, frame, result, event) : end_utterance(r, result, event);
    }
    return status;
}
