/* A microcontroller with 1 MB of flash and 256 KB of RAM, at the addresses of QEMU's mps2-an386. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 1M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256K
}
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.extab*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  /* It comes first, so that an overflow faults. */
  .stack (NOLOAD) : { stack_bottom = .; . += 32K; stack_top = .; } > RAM

  .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM

  /* The C library's heap, for printf alone. */
  .heap (NOLOAD) : ALIGN(8) { end = .; __end__ = .; . += 8K; heap_end = .; } > RAM

  pool_start = .;
  pool_end = ORIGIN(RAM) + LENGTH(RAM);
}
