// The files of the debugger or emulator. Newlib's rdimon offers them too, but at the price of a heap.
#ifndef SEMIHOSTING_H
#define SEMIHOSTING_H

#include <stddef.h>

int host_open(const char* name);
// Empty, for reading and writing.
int host_create(const char* name);
// These three tell whether they did all that was asked.
int host_seek(int file, size_t offset);
int host_read(int file, void* bytes, size_t count);
int host_write(int file, const void* bytes, size_t count);
void host_exit(int status);

#endif
