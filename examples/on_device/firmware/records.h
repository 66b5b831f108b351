// What the firmware reads and writes, for both sides.
#ifndef RECORDS_H
#define RECORDS_H

#include <stdint.h>

enum { CLASSES = 10, PIXELS = 28 * 28 };
// From this sample on the rate is lower, so that the result does not hang on the last few.
enum { SETTLING_FROM = 2500, SETTLING_DIVISOR = 5 };

typedef struct {
  uint8_t pixels[PIXELS];
  int32_t label;
} sample;

// By class.
typedef struct {
  int32_t seen[CLASSES];
  int32_t right[CLASSES];
} tally;

typedef struct {
  tally before, after;
  uint32_t flash_bytes, ram_bytes, stack_room_bytes, stack_bytes;
} outcome;

#endif
