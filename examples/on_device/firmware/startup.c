// From reset to main() on a Cortex-M4F.
#include <string.h>

#include "board.h"
#include "semihosting.h"

// From memory.ld.
extern uint8_t stack_bottom[], stack_top[], data_start[], data_end[], data_image[], end[];

int main(void);

enum { UNTOUCHED = 0xA5 };

static uint32_t distance(const void* from, const void* to) {
  return (uint32_t)((uintptr_t)to - (uintptr_t)from);
}

uint32_t flash_bytes(void) { return distance(NULL, data_image) + distance(data_start, data_end); }
uint32_t ram_bytes(void) { return distance(stack_bottom, end); }
uint32_t stack_room_bytes(void) { return distance(stack_bottom, stack_top); }

uint32_t stack_bytes(void) {
  uint32_t untouched = 0;
  while (untouched < stack_room_bytes() && stack_bottom[untouched] == UNTOUCHED) ++untouched;
  return stack_room_bytes() - untouched;
}

void reset(void) {
  // The FPU is off until CPACR grants access to it.
  *(volatile uint32_t*)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb\n isb" ::: "memory");
  memcpy(data_start, data_image, distance(data_start, data_end));
  memset(data_end, 0, distance(data_end, end));
  // All but the top, which is in use.
  memset(stack_bottom, UNTOUCHED, stack_room_bytes() - 128);
  host_exit(main());
}

static void fault(void) { host_exit(99); }

static const struct {
  void* stack;
  void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {reset, fault, fault}};
