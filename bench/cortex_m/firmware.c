// Runs the cases of cases.h, which board.cpp writes, twice each on a Cortex-M under QEMU. It writes to the
// host's file "results": the ticks of 4,000,000 instructions, and then for each call its Record and outputs.
#include <stdint.h>

#include "net.h"

static net_state state;
static void send(const void* bytes, uint32_t count);

#include "cases.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
enum { stack_words = 8192, paint = 0x5A5A5A5A };

typedef struct {
  uint32_t status, stack_bytes;
  uint64_t ticks;
} Record;

static uint32_t stack[stack_words] __attribute__((aligned(8)));
static volatile uint32_t wraps;
static uint32_t file;

static uint32_t semihost(uint32_t operation, const void* argument) {
  register uint32_t r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static void send(const void* bytes, uint32_t count) {
  semihost(5, (const uint32_t[]){file, (uint32_t)bytes, count});
}
static void leave(uint32_t status) { semihost(0x20, (const uint32_t[]){0x20026, status}); }
static void on_fault(void) { leave(99); }
static void on_tick(void) { ++wraps; }

static void start_clock(void) {
  wraps = 0;
  REGISTER(0xE000E014) = 0xFFFFFF;
  REGISTER(0xE000E018) = 0;
  REGISTER(0xE000E010) = 7;
}

static uint64_t stop_clock(void) {
  uint32_t high, low;
  do {
    high = wraps;
    low = REGISTER(0xE000E018);
  } while (high != wraps);
  REGISTER(0xE000E010) = 0;
  return ((uint64_t)high << 24) + ((0x1000000 - low) & 0xFFFFFF);
}

// The clock's interrupt would use the stack too, so a call has only one of the two measured.
__attribute__((noinline)) static Record measure(int (*call)(void), int times) {
  Record record = {0, 0, 0};
  volatile uint32_t *top, *word = stack;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  while (word < top) *word++ = paint;
  if (times) start_clock();
  record.status = (uint32_t)call();
  if (times) record.ticks = stop_clock();
  for (word = stack; word < top && *word == paint;) ++word;
  record.stack_bytes = 4 * (uint32_t)(top - word);
  return record;
}

static int spin(void) {
  uint32_t turns = 2000000;
  __asm__ volatile(".syntax unified\n1: subs %0, #1\n bne 1b" : "+l"(turns)::"cc");
  return 0;
}

__attribute__((noinline)) static void run(void) {
  file = semihost(1, (const uint32_t[]){(uint32_t) "results", 5, 7});
  Record record = measure(spin, 1);
  send(&record.ticks, sizeof record.ticks);
  net_init(&state);
  for (uint32_t i = 0; i < 2 * sizeof cases / sizeof *cases; ++i) {
    record = measure(cases[i / 2].call, i % 2);
    send(&record, sizeof record);
    cases[i / 2].send_outputs();
  }
  leave(0);
}

void on_reset(void) {
#ifdef __ARM_FP
  REGISTER(0xE000ED88) |= 0xFU << 20;  // Switches the FPU on.
  __asm__ volatile("dsb\n isb");
#endif
  run();
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[15])(void);
} vectors = {stack + stack_words,
             {on_reset, on_fault, on_fault, on_fault, on_fault, on_fault, [14] = on_tick}};
