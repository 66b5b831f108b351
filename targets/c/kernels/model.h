// The part of an exported header that is the same for every model. Here and in image.c, export_c puts the
// model's name for the prefixes model_ and MODEL_.
#pragma once
#include <stddef.h>
#include <stdint.h>

// --- model_flash model_image_header
// What the functions return. Unless it is MODEL_OK or MODEL_RESET, what was learned is as it was.
enum {
  MODEL_OK = 0,
  MODEL_BAD_VALUE = 1,      // A label or an index is out of range. No output is written.
  MODEL_SKIPPED = 2,        // A gradient, or what is to be quantized, is NaN or inf. The outputs are written.
  MODEL_FLASH_FAILED = 3,   // A callback failed, or what was written does not read back.
  MODEL_NO_IMAGE = 4,       // Neither slot holds a whole image.
  MODEL_OTHER_MODEL = 5,    // The image is of another model.
  MODEL_OTHER_VERSION = 6,  // The image is in a format that this code does not know.
  MODEL_RESET = 7           // Reading failed half way, so the state is now as model_init() leaves it.
};

// Two slots of lasting memory, 0 and 1, each of at least MODEL_IMAGE_BYTES. The callbacks return 0 on
// success.
typedef struct {
  void* context;  // Handed to the callbacks.
  size_t page_bytes;
  // Reads within one page. For a page that is erased or damaged, it gives any bytes and succeeds.
  int (*read)(void* context, int slot, size_t offset, void* bytes, size_t count);
  // Erases the page that starts at `offset`, and writes to it. Only the last page of an image may be short.
  int (*write)(void* context, int slot, size_t offset, const void* bytes, size_t count);
} model_flash;

// The start of a saved image, in the device's byte order.
typedef struct {
  uint32_t magic;
  uint32_t version;
  uint32_t hash[2];   // Tells the model.
  uint32_t sequence;  // Counts the saves.
  uint32_t bytes;
  uint32_t content_crc;
  uint32_t header_crc;
} model_image_header;
