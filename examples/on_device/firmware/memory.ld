/* A small part of the MPS2 AN386's memory. The link fails if the program needs more. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
  RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 12000
}
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  /* The stack comes first, so that it cannot grow into the data. */
  .stack (NOLOAD) : { stack_bottom = .; . += 1K; stack_top = .; } > RAM
  .data : ALIGN(8) { data_start = .; *(.data*) . = ALIGN(8); data_end = .; } > RAM AT > FLASH
  .bss (NOLOAD) : { *(.bss*) *(COMMON) . = ALIGN(8); end = .; } > RAM
  data_image = LOADADDR(.data);
}
