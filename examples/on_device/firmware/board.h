// What startup.c measures.
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

uint32_t flash_bytes(void);
// Data, and all the room of the stack.
uint32_t ram_bytes(void);
uint32_t stack_room_bytes(void);
// The most that was used so far.
uint32_t stack_bytes(void);

#endif
