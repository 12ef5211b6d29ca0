/* Starts decode.c on a bare Cortex-M, with graph.wfst in flash. Files and output go through semihosting. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char stack_top[], data_start[], data_end[], data_in_flash[], heap_start[], ram_end[]; /* from cortex_m.ld */
void initialise_monitor_handles(void);
int main(int argc, char **argv);

__asm__(".section .rodata\n.global blob_start, blob_end\nblob_start: .incbin \"graph.wfst\"\nblob_end:\n.text");

void *_sbrk(ptrdiff_t size) {
    static char *top = heap_start;
    if (size > ram_end - top) return (void *)-1;
    top += size;
    return top - size;
}

void _fini(void) {}

void reset(void) {
    static char *arguments[] = {"decode", "graph.wfst", "frames.bin", NULL};
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(heap_start - data_end));
    initialise_monitor_handles();
    exit(main(3, arguments));
}

static void fault(void) { _exit(3); }

static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {reset, fault, fault}};
