#include "semihosting.h"

#include <stdint.h>
#include <string.h>

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, SEEK = 0x0A, EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_CREATE = 7, APPLICATION_EXIT = 0x20026 };

static int ask(int operation, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t arguments[3] = {first, second, third};
  register int r0 __asm__("r0") = operation;
  register const uintptr_t* r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

int host_open(const char* name) { return ask(OPEN, (uintptr_t)name, MODE_READ, strlen(name)); }
int host_create(const char* name) { return ask(OPEN, (uintptr_t)name, MODE_CREATE, strlen(name)); }
int host_seek(int file, size_t offset) { return ask(SEEK, file, offset, 0) == 0; }
int host_read(int file, void* bytes, size_t count) { return ask(READ, file, (uintptr_t)bytes, count) == 0; }
int host_write(int file, const void* bytes, size_t count) {
  return ask(WRITE, file, (uintptr_t)bytes, count) == 0;
}
void host_exit(int status) { ask(EXIT_EXTENDED, APPLICATION_EXIT, status, 0); }
