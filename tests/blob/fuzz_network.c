/* fuzz_network NETWORK BLOB ROUNDS: damages a network in seeded ways, mends its checksum, and recognises noise with it.
 * The sanitizers judge each read. It prints how often each status came back. */
#include "asr_fst_audio.h"
#include "fuzzing.h"

static size_t read_file(const char *path, uint8_t *bytes, size_t room) {
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, room, file) : 0;
    return file && !fclose(file) ? size : 0;
}

static asr_fst_status recognize(const asr_fst_network *network, const asr_fst_blob *blob) {
    static int16_t noise[6000];
    static char text[64];
    size_t size = network->memory + below(20000), count = below(sizeof noise / sizeof *noise);
    char *arena = malloc(size + 1);
    const int16_t *samples = noise;
    asr_fst_options options = {ASR_FST_DEFAULTS, 0.05f, 0.2f, 8, 5, 1};
    asr_fst_result result = {.text = text, .text_size = sizeof text};
    asr_fst_recognizer *recognizer;
    asr_fst_event event = ASR_FST_WORDS;
    for (size_t index = 0; index < count; index++) noise[index] = (int16_t)((int32_t)below(65536) - 32768);
    asr_fst_status status = asr_fst_start(&recognizer, network, blob, &options, arena + 1, size);
    while (count && !status) status = asr_fst_hear(recognizer, &samples, &count, &result, &event);
    if (!status) status = asr_fst_so_far(recognizer, &result);
    for (event = ASR_FST_WORDS; event && !status;) status = asr_fst_finish(recognizer, &result, &event);
    free(arena);
    return status;
}

int main(int argc, char **argv) {
    static uint8_t original[1 << 20], graph[1 << 20];
    unsigned long counts[ASR_FST_RESULT_TOO_LONG + 1] = {0};
    asr_fst_network network;
    asr_fst_blob blob;
    if (argc != 4 || asr_fst_open(&blob, graph, read_file(argv[2], graph, sizeof graph))) return 2;
    size_t size = read_file(argv[1], original, sizeof original);
    for (long rounds = atol(argv[3]); rounds > 0; rounds--) {
        size_t kept = below(20) ? size : 1 + below(size);
        uint8_t *bytes = (uint8_t *)memcpy((char *)malloc(kept + 1) + 1, original, kept); /* at an odd address */
        for (uint32_t faults = below(3); faults; faults--) damage_byte(bytes + below(kept < 200 ? kept : 200));
        for (uint32_t faults = below(2) * below(50); faults; faults--) damage_byte(bytes + below(kept));
        if (kept == size && below(20)) mend_checksum(bytes, size);
        asr_fst_status status = asr_fst_open_network(&network, bytes, kept);
        /* Some large numbers are sound, and only slow. */
        if (status || network.numbers[6] < 50) counts[status ? status : recognize(&network, &blob)]++;
        free(bytes - 1);
    }
    for (int status = 0; status <= ASR_FST_RESULT_TOO_LONG; status++)
        printf("%lu %s\n", counts[status], asr_fst_message((asr_fst_status)status));
    return 0;
}
