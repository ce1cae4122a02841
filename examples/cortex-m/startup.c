/* From reset to main. A vendor's SDK has its own. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern char stack_top[], data_start[], data_end[], data_in_flash[], bss_start[], bss_end[];

void initialise_monitor_handles(void);
int main(void);

static void set_register(uintptr_t address, uint32_t value) {
  *(volatile uint32_t*)address = value;
  __asm__ volatile("dsb\n isb");
}

static void enable_floating_point(void) {
  set_register(0xE000ED88, 0xFU << 20);
}

/* QEMU's flash is really RAM, so the protection unit makes its first 4 MB read-only. */
static void protect_flash(void) {
  set_register(0xE000ED9C, 1U << 4);                             /* region 0, at address 0 */
  set_register(0xE000EDA0, 6U << 24 | 1U << 17 | 21U << 1 | 1U); /* read-only, of 2^22 bytes */
  set_register(0xE000ED94, 5);                                   /* on, over the default map */
}

/* newlib's own expects the stack to lie above the heap. */
void* _sbrk(ptrdiff_t bytes) {
  extern char end[], heap_end[];
  static char* next = end;
  if (bytes > heap_end - next) return (void*)-1;
  next += bytes;
  return next - bytes;
}

void reset(void) {
  enable_floating_point();
  protect_flash();
  memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  initialise_monitor_handles();
  const int status = main();
  fflush(stdout);
  _exit(status);
}

static void fault(void) {
  puts("error: a fault");
  _exit(3);
}

__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[3])(void);
} kVectors = {stack_top, {reset, fault, fault}};
