/* asr-fst's recogniser as a program: recognize [--max-misfit X] [--pause SECONDS] [FILE...]
 *
 * It reads signed 16-bit little-endian mono samples, raw or as WAV, from the files or else from standard input, and
 * prints a line for each utterance. It finds graph.wfst and network.bin beside itself, or has them linked in if it is
 * built with -DASR_FST_ARRAYS. Licensed under Apache-2.0.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "asr_fst_audio.h"
#include "asr_fst_options.h"

#ifndef TEXT_BYTES
#define TEXT_BYTES 16384
#endif
enum { BLOCK = 160 }; /* samples */

static asr_fst_blob blob;
static asr_fst_network network;
static char arena[ASR_FST_ARENA], text[TEXT_BYTES];

static void require(int condition, const char *name, const char *fault) {
    if (condition) return;
    fprintf(stderr, "Error: %s: %s\n", name, fault);
    exit(1);
}

static void check(asr_fst_status status, const char *name) { require(!status, name, asr_fst_message(status)); }

#ifdef ASR_FST_ARRAYS
extern const unsigned char asr_fst_graph_data[], asr_fst_network_data[];
extern const size_t asr_fst_graph_size, asr_fst_network_size;

static void open_files(const char *program) {
    check(asr_fst_open(&blob, asr_fst_graph_data, asr_fst_graph_size), program);
    check(asr_fst_open_network(&network, asr_fst_network_data, asr_fst_network_size), program);
}
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const void *map_beside(const char *program, const char *name, size_t *size) {
    char path[4096 + 16] = "";
    if (readlink("/proc/self/exe", path, 4095) < 0) strncat(path, program, 4095);
    strcpy(strrchr(path, '/') ? strrchr(path, '/') + 1 : path, name);
    int file = open(path, O_RDONLY);
    off_t end = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    void *data = end > 0 ? mmap(NULL, *size = (size_t)end, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    require(data != MAP_FAILED, path, "the file is missing or empty");
    close(file);
    return data;
}

static void open_files(const char *program) {
    size_t size = 0;
    const void *data = map_beside(program, "graph.wfst", &size);
    check(asr_fst_open(&blob, data, size), "graph.wfst");
    data = map_beside(program, "network.bin", &size);
    check(asr_fst_open_network(&network, data, size), "network.bin");
}
#endif

static uint32_t number(const unsigned char *bytes, int count) {
    return count ? number(bytes + 1, count - 1) << 8 | *bytes : 0;
}

/* Reads a WAV header, after its first twelve bytes. Returns how many bytes of samples it promises, if it knows. */
static uint64_t read_header(FILE *input, const char *name) {
    unsigned char head[8], format[16] = {0};
    while (fread(head, 1, 8, input) == 8) {
        uint64_t size = number(head + 4, 4);
        if (!memcmp(head, "data", 4)) {
            require(number(format + 2, 2) == 1 && number(format + 14, 2) == 16, name, "it must be mono, in 16 bits");
            require(number(format + 4, 4) == network.sample_rate, name, "its sample rate is not the model's");
            return size && size < 0x7FFF0000 ? size : UINT64_MAX;
        }
        for (uint64_t at = 0; at < size + size % 2 && !feof(input) && !ferror(input); at++) {
            int byte = getc(input);
            if (at < sizeof format && !memcmp(head, "fmt ", 4)) format[at] = (unsigned char)byte;
        }
    }
    require(0, name, "its WAV header is cut short");
    return 0;
}

static void tell(asr_fst_event event, const char *name) {
    if (!event) return;
    printf("%s%s%s\n", name ? name : "", name ? " " : "", event == ASR_FST_WORDS ? text : "[no match]");
    fflush(stdout);
}

static void recognize(FILE *input, const char *name, const asr_fst_options *options) {
    const char *source = name ? name : "standard input";
    unsigned char bytes[2 * BLOCK];
    asr_fst_result result = {.text = text, .text_size = sizeof text};
    asr_fst_recognizer *recognizer;
    asr_fst_event event;
    check(asr_fst_start(&recognizer, &network, &blob, options, arena, sizeof arena), "cannot start");

    uint64_t left = UINT64_MAX;
    size_t size = fread(bytes, 1, 12, input);
    require(size < 12 || (memcmp(bytes, "fLaC", 4) && memcmp(bytes, "OggS", 4) && memcmp(bytes, "ID3", 3) &&
                          memcmp(bytes + 4, "ftyp", 4) && memcmp(bytes, "NIST_1A", 7)),
            source, "it must be raw PCM or WAV");
    if (size == 12 && !memcmp(bytes, "RIFF", 4)) left = read_header(input, source), size = 0;
    do {
        int16_t block[BLOCK];
        const int16_t *samples = block;
        size_t count = size / 2;
        for (size_t index = 0; index < count; index++)
            block[index] = (int16_t)((int32_t)(number(bytes + 2 * index, 2) ^ 0x8000) - 0x8000);
        while (count) {
            check(asr_fst_hear(recognizer, &samples, &count, &result, &event), source);
            tell(event, name);
        }
        left -= size = fread(bytes, 1, left < sizeof bytes ? (size_t)left : sizeof bytes, input);
    } while (size);
    require(!ferror(input), source, "it cannot be read");
    do {
        check(asr_fst_finish(recognizer, &result, &event), source);
        tell(event, name);
    } while (event);
}

int main(int argc, char **argv) {
    asr_fst_options options = ASR_FST_OPTIONS;
    int at = 1;
    for (char *end; at < argc && argv[at][0] == '-'; at += 2) {
        int misfit = !strcmp(argv[at], "--max-misfit");
        require((misfit || !strcmp(argv[at], "--pause")) && at + 1 < argc, "usage",
                "recognize [--max-misfit X] [--pause SECONDS] [FILE...]");
        *(misfit ? &options.max_misfit : &options.pause) = strtof(argv[at + 1], &end);
        require(!*end && end != argv[at + 1], argv[at], "it takes a number");
    }
    open_files(argv[0]);
    require(network.columns == blob.columns, "graph.wfst", "it is not for the model of network.bin");
    if (at == argc) recognize(stdin, NULL, &options);
    for (; at < argc; at++) {
        FILE *input = fopen(argv[at], "rb");
        require(input != NULL, argv[at], "it cannot be opened");
        recognize(input, argv[at], &options);
        fclose(input);
    }
    return 0;
}
