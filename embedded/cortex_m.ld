/* The command line sets the sizes. RAM holds the stack, the data and the heap. The stack is lowest, so that overflowing it faults. */
MEMORY {
    FLASH (rx) : ORIGIN = 0, LENGTH = flash_size
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = ram_size
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) . = ALIGN(8); } > FLASH
    .stack (NOLOAD) : { . += stack_size; stack_top = .; } > RAM
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { *(.bss*) *(COMMON) . = ALIGN(8); heap_start = .; end = .; } > RAM
    data_in_flash = LOADADDR(.data);
    ram_end = ORIGIN(RAM) + LENGTH(RAM);
}
