/* emit NETWORK PCM OUT: writes the network's log-probabilities, for samples that come in pieces of changing sizes.
 * It prints the memory that this takes. */
#include <stdio.h>
#include <stdlib.h>

#include "asr_fst_audio.h"

int main(int argc, char **argv) {
    static char bytes[1 << 20];
    static int16_t block[1000];
    asr_fst_network network;
    if (argc != 4) return 2;
    FILE *file = fopen(argv[1], "rb"), *input = fopen(argv[2], "rb"), *out = fopen(argv[3], "wb");
    if (!file || !input || !out || asr_fst_open_network(&network, bytes + 1, fread(bytes + 1, 1, 1 << 19, file))) return 2;
    void *memory = malloc(network.memory);
    asr_fst_stream *stream = asr_fst_start_stream(&network, memory);
    const float *frame;
    for (size_t count, size = 1; (count = fread(block, 2, size, input)); size = size * 7 % 997) {
        const int16_t *samples = block;
        while ((frame = asr_fst_next_frame(stream, &samples, &count))) fwrite(frame, 4, network.columns, out);
    }
    while ((frame = asr_fst_last_frame(stream))) fwrite(frame, 4, network.columns, out);
    printf("%lu\n", (unsigned long)network.memory);
    free(memory);
    return fclose(file) || fclose(input) || fclose(out);
}
