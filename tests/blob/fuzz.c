/* fuzz BLOB ROUNDS: damages a blob in seeded ways, mends its checksum, and decodes with it in arenas of many sizes.
 * The sanitizers judge each read. It prints how often each status came back. */
#include "asr_fst.h"
#include "fuzzing.h"

/* Each section is as likely as any other, and so is the header. */
static void damage(uint8_t *bytes, const asr_fst_blob *whole) {
    size_t count = sizeof whole->sections / sizeof *whole->sections, index = below(count + 1);
    size_t start = index < count ? (size_t)whole->sections[index].start / 8 : 0;
    size_t size = (size_t)(index < count ? whole->sections[index].size * whole->sections[index].width
                                         : whole->sections[0].start) / 8;
    damage_byte(bytes + start + below(size + 1));
}

static asr_fst_status decode(const asr_fst_blob *blob) {
    size_t columns = blob->columns < 100 ? blob->columns : 100, arena_size = 200 + below(20000);
    asr_fst_settings settings = {(float)below(3) / 2, (float)below(3) - 1, 1, 1 + (float)below(30), 1 + below(60)};
    asr_fst_result result = {.text_size = 1 + below(40), .max_words = 1 + below(10)};
    char *arena = malloc(arena_size + 1);
    float *frame = calloc(columns, sizeof *frame);
    result.text = malloc(result.text_size);
    result.words = calloc(result.max_words, sizeof *result.words);
    asr_fst_search *search;
    asr_fst_status status = asr_fst_begin(&search, blob, &settings, arena + 1, arena_size);
    if (!status && below(2)) status = asr_fst_listen(search, 1 + below(5), 1 + below(30), 0.2f, 1);
    for (uint32_t frames = below(40); frames && !status; frames--) {
        for (size_t column = 0; column < columns; column++) frame[column] = -(float)below(9);
        status = asr_fst_step(search, frame, columns);
        asr_fst_partial(search, &result);
    }
    asr_fst_status last = asr_fst_end(search, &result);
    if (search && strlen(result.text) >= result.text_size) abort();
    free(arena), free(frame), free(result.text), free(result.words);
    return status ? status : last;
}

int main(int argc, char **argv) {
    static uint8_t original[1 << 20];
    unsigned long counts[ASR_FST_RESULT_TOO_LONG + 1] = {0};
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    size_t size = file ? fread(original, 1, sizeof original, file) : 0;
    asr_fst_blob whole, blob;
    if (asr_fst_open(&whole, original, size)) return 2;
    for (long rounds = atol(argv[2]); rounds > 0; rounds--) {
        uint8_t *bytes = memcpy(malloc(size), original, size);
        for (uint32_t faults = below(6); faults; faults--) damage(bytes, &whole);
        if (below(20)) mend_checksum(bytes, size);
        size_t kept = below(20) ? size : 1 + below(size);
        bytes = realloc(bytes, kept);
        asr_fst_status status = asr_fst_open(&blob, bytes, kept);
        counts[status ? status : decode(&blob)]++;
        free(bytes);
    }
    for (int status = 0; status <= ASR_FST_RESULT_TOO_LONG; status++)
        printf("%lu %s\n", counts[status], asr_fst_message((asr_fst_status)status));
    return fclose(file);
}
