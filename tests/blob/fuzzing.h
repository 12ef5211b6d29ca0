/* What the fuzzers share. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t below(size_t limit) {
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((seed >> 33) % limit);
}

static void damage_byte(uint8_t *byte) {
    uint8_t changes[] = {0, 255, (uint8_t)below(256)};
    *byte = (uint8_t)(below(2) ? *byte ^ 1 << below(8) : changes[below(3)]);
}

static void mend_checksum(uint8_t *bytes, size_t size) {
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t at = 16; at < size; at++) {
        crc ^= bytes[at];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320u;
    }
    for (int at = 0; at < 4; at++) bytes[12 + at] = (uint8_t)(~crc >> 8 * at);
}
