/* An example of the runtime in use: decode BLOB FRAMES
 *
 * FRAMES holds a `Job`, then for each utterance its number of frames and their log-probabilities; emulate.py
 * writes it. Each line of output has the frames that the arena narrowed, whether the path is complete, and then
 * each word with its start and end. With BLOB_IN_FLASH, the blob is linked in and not read.
 */
#include <stdio.h>
#include <stdlib.h>

#include "asr_fst.h"

#ifndef MAX_WORDS
#define MAX_WORDS 10000
#endif

typedef struct {
    asr_fst_settings settings;
    uint32_t columns, arena_size, end_early; /* with `end_early`, the result is the partial one */
} Job;

static void require(int condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(asr_fst_status status) { require(status == ASR_FST_OK, asr_fst_message(status)); }

static void *open_blob(asr_fst_blob *blob, const char *path) {
#ifdef BLOB_IN_FLASH
    extern const char blob_start[], blob_end[];
    (void)path;
    check(asr_fst_open(blob, blob_start, (size_t)(blob_end - blob_start)));
    return NULL;
#else
    FILE *file = fopen(path, "rb");
    require(file && !fseek(file, 0, SEEK_END), "cannot open the blob");
    size_t size = (size_t)ftell(file);
    char *memory = malloc(size + 1); /* an odd address, since the runtime needs no alignment */
    rewind(file);
    require(memory && fread(memory + 1, 1, size, file) == size, "cannot read the blob");
    fclose(file);
    check(asr_fst_open(blob, memory + 1, size));
    return memory;
#endif
}

static void print_result(asr_fst_search *search, int partial) {
    static char text[16 * MAX_WORDS];
    static asr_fst_word words[MAX_WORDS];
    asr_fst_result result = {.text = text, .text_size = sizeof text, .words = words, .max_words = MAX_WORDS};
    check(partial ? asr_fst_partial(search, &result) : asr_fst_end(search, &result));
    printf("%lu %d", (unsigned long)result.narrowed_frames, result.complete);
    for (const asr_fst_word *word = words; word < words + result.num_words; word++)
        printf(" %.*s %lu %lu", (int)word->length, text + word->offset, (unsigned long)word->start,
               (unsigned long)word->end);
    printf("\n");
}

int main(int argc, char **argv) {
    static asr_fst_blob blob;
    Job job;
    require(argc == 3, "usage: decode BLOB FRAMES");
    void *memory = open_blob(&blob, argv[1]);
    FILE *input = fopen(argv[2], "rb");
    require(input && fread(&job, sizeof job, 1, input), "cannot read the frames");
    void *arena = malloc(job.arena_size);
    float *frame = calloc(job.columns, sizeof *frame);
    require(arena && frame, "there is not enough RAM for the arena");

    for (uint32_t frames; fread(&frames, sizeof frames, 1, input);) {
        asr_fst_search *search;
        check(asr_fst_begin(&search, &blob, &job.settings, arena, job.arena_size));
        while (frames--) {
            require(fread(frame, sizeof *frame, job.columns, input) == job.columns, "the frames end early");
            check(asr_fst_step(search, frame, job.columns));
        }
        print_result(search, job.end_early != 0);
    }
    fclose(input);
    free(frame);
    free(arena);
    free(memory);
    return 0;
}
