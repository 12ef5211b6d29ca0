/* Starts a program on a bare Cortex-M under qemu. Files and output go through semihosting, and the program's
 * arguments are the lines of the file `arguments`. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char stack_top[], data_start[], data_end[], data_in_flash[], heap_start[], ram_end[]; /* from cortex_m.ld */
void initialise_monitor_handles(void);
int main(int argc, char **argv);

#ifdef BLOB_IN_FLASH
__asm__(".section .rodata\n.global blob_start, blob_end\nblob_start: .incbin \"graph.wfst\"\nblob_end:\n.text");
#endif

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define TIMER ((volatile uint32_t *)0x40000000) /* control, value and reload; it counts down at 25 MHz */
enum { MAX_ARGUMENTS = 40 };

void *_sbrk(ptrdiff_t size) {
    static char *top = heap_start;
    if (size > ram_end - top) return (void *)-1;
    top += size;
    return top - size;
}

void _fini(void) {}

static int run(void) {
    static char lines[12 * MAX_ARGUMENTS], *arguments[MAX_ARGUMENTS + 1];
    int count = 0;
    FILE *file = fopen("arguments", "rb");
    if (!file || !fread(lines, 1, sizeof lines - 1, file) || fclose(file)) return 2;
    for (char *line = lines, *end; count < MAX_ARGUMENTS && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        arguments[count++] = line;
    }
    TIMER[2] = TIMER[1] = UINT32_MAX, TIMER[0] = 1;
    int status = main(count, arguments);
    uint32_t ticks = UINT32_MAX - TIMER[1];
    if ((file = fopen("ticks", "wb"))) fprintf(file, "%lu", (unsigned long)ticks), fclose(file);
    return status;
}

void reset(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= 15u << 20;
    __asm__ volatile("dsb\nisb");
#endif
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(heap_start - data_end));
    initialise_monitor_handles();
    exit(run());
}

static void fault(void) { _exit(3); }

static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {reset, fault, fault}};
