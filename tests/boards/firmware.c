// Learns, saves and loads on a Cortex-M, an RV32 or an AVR, and fails unless its losses are the host's.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "case.h"
#include "net.h"

#ifdef __AVR__
#include <avr/io.h>
#include <avr/sleep.h>

static int send(char letter, FILE* stream) {
  (void)stream;
  UCSR0B = _BV(TXEN0);
  loop_until_bit_is_set(UCSR0A, UDRE0);
  UDR0 = letter;
  return 0;
}
#elif defined(__arm__)
#define SYSTICK ((volatile uint32_t*)0xE000E010)
void _start(void);
__attribute__((section(".vectors"), used)) static const struct {
  uint32_t stack;
  void (*reset)(void);
} vectors = {0x20004000, _start};
#else
// QEMU's user mode maps only what the file has.
__attribute__((aligned(16))) uint8_t stack[16384];
#endif

static net_state net;
static uint8_t slots[2][NET_IMAGE_BYTES];

static int read_page(void* context, int slot, size_t offset, void* bytes, size_t count) {
  (void)context;
  memcpy(bytes, slots[slot] + offset, count);
  return 0;
}

static int write_page(void* context, int slot, size_t offset, const void* bytes, size_t count) {
  (void)context;
  memcpy(slots[slot] + offset, bytes, count);
  return 0;
}

static const net_flash flash = {.page_bytes = 256, .read = read_page, .write = write_page};

static int save(void) {
#ifdef __ARM_ARCH_7EM__  // Under QEMU's -icount shift=0, the AN386 ticks once in 40 instructions.
  SYSTICK[1] = 0xFFFFFF, SYSTICK[2] = 0, SYSTICK[0] = 5;
  const int status = net_save(&net, &flash);
  printf("saved in %lu instructions a byte\n", (0x1000000 - SYSTICK[2]) * 40 / NET_IMAGE_BYTES);
  return status;
#else
  return net_save(&net, &flash);
#endif
}

int main(void) {
  const int32_t label = 1;
  int agrees = 1;
  net_init(&net);
  for (int call = 0; call < 3; ++call) {
    float loss = 0;
    agrees &= net_learn(&net, x, &label, &loss) == NET_OK && fabs(loss - losses[call]) < 1e-4;
    agrees &= save() == NET_OK;
    net_init(&net);
    agrees &= net_load(&net, &flash) == NET_OK;
  }
#ifdef __AVR__  // The simulator has no exit status. It ends at a sleep with interrupts off.
  fdevopen(send, NULL);
  puts(agrees ? "agrees" : "differs");
  sleep_mode();
#endif
  return agrees ? 0 : 1;
}
