// Saves and loads an image: the first bytes of the state, which start with its header. A save goes to the
// slot that does not hold the newest whole image, so a write that is cut short costs only itself.
#include <string.h>

#include "targets/c/kernels/model.h"

// --- continue_crc header_crc_of content_crc_of
// The CRC-32 of zlib. `crc` is that of the bytes before these, or 0.
static uint32_t continue_crc(uint32_t crc, const void* bytes, size_t count) {
  crc = ~crc;
  for (size_t i = 0; i < count; ++i) {
    crc ^= ((const uint8_t*)bytes)[i];
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xEDB88320U : 0);
  }
  return ~crc;
}

static uint32_t header_crc_of(const model_image_header* header) {
  return continue_crc(0, header, offsetof(model_image_header, header_crc));
}

static uint32_t content_crc_of(const void* image, size_t bytes) {
  return continue_crc(0, (const uint8_t*)image + sizeof(model_image_header),
                      bytes - sizeof(model_image_header));
}

// --- read_pages inspect_slot find_newest: header_crc_of
static int read_pages(const model_flash* flash, int slot, size_t offset, void* bytes, size_t count) {
  for (size_t done = 0, piece; done < count; done += piece) {
    piece = flash->page_bytes - (offset + done) % flash->page_bytes;
    if (piece > count - done) piece = count - done;
    if (flash->read(flash->context, slot, offset + done, (uint8_t*)bytes + done, piece) != 0) return 0;
  }
  return 1;
}

// Reads the slot's header, and tells whether a whole image like `wanted` follows it.
static int inspect_slot(const model_flash* flash, int slot, const model_image_header* wanted,
                        model_image_header* found) {
  uint32_t piece[8];
  uint32_t crc = 0;
  if (!read_pages(flash, slot, 0, found, sizeof *found)) return MODEL_FLASH_FAILED;
  if (found->magic != wanted->magic || found->header_crc != header_crc_of(found)) return MODEL_NO_IMAGE;
  if (found->version != wanted->version) return MODEL_OTHER_VERSION;
  if (found->bytes != wanted->bytes || memcmp(found->hash, wanted->hash, sizeof found->hash) != 0)
    return MODEL_OTHER_MODEL;
  for (size_t offset = sizeof *found; offset < wanted->bytes; offset += sizeof piece) {
    const size_t count = wanted->bytes - offset < sizeof piece ? wanted->bytes - offset : sizeof piece;
    if (!read_pages(flash, slot, offset, piece, count)) return MODEL_FLASH_FAILED;
    crc = continue_crc(crc, piece, count);
  }
  return crc == found->content_crc ? MODEL_OK : MODEL_NO_IMAGE;
}

// Sets `slot` and `newest` only if there is a whole image.
static int find_newest(const model_flash* flash, const model_image_header* wanted, int* slot,
                       model_image_header* newest) {
  int status = MODEL_NO_IMAGE;
  if (flash->page_bytes == 0) return MODEL_FLASH_FAILED;
  for (int candidate = 0; candidate < 2; ++candidate) {
    model_image_header found;
    const int verdict = inspect_slot(flash, candidate, wanted, &found);
    if (verdict == MODEL_FLASH_FAILED) return verdict;
    // The difference orders two sequence numbers even when they have wrapped around.
    if (verdict == MODEL_OK && (status != MODEL_OK || found.sequence - newest->sequence < 0x80000000U)) {
      *slot = candidate;
      *newest = found;
    }
    if (verdict == MODEL_OK || status == MODEL_NO_IMAGE) status = verdict;
  }
  return status;
}

// --- write_pages save_image load_image: find_newest content_crc_of
static int write_pages(const model_flash* flash, int slot, const void* image, size_t bytes) {
  for (size_t offset = 0, count; offset < bytes; offset += count) {
    count = bytes - offset < flash->page_bytes ? bytes - offset : flash->page_bytes;
    if (flash->write(flash->context, slot, offset, (const uint8_t*)image + offset, count) != 0) return 0;
  }
  return 1;
}

static int save_image(const model_flash* flash, const model_image_header* wanted, void* image) {
  model_image_header header = *wanted, found, before;
  int kept = 1;
  if (find_newest(flash, wanted, &kept, &header) == MODEL_FLASH_FAILED) return MODEL_FLASH_FAILED;
  ++header.sequence;
  header.content_crc = content_crc_of(image, wanted->bytes);
  header.header_crc = header_crc_of(&header);
  memcpy(&before, image, sizeof before);
  memcpy(image, &header, sizeof header);
  if (write_pages(flash, 1 - kept, image, wanted->bytes) &&
      inspect_slot(flash, 1 - kept, wanted, &found) == MODEL_OK &&
      memcmp(&found, &header, sizeof header) == 0) {
    return MODEL_OK;
  }
  memcpy(image, &before, sizeof before);
  return MODEL_FLASH_FAILED;
}

// The image is checked before a byte of it is taken, and again afterwards.
static int load_image(const model_flash* flash, const model_image_header* wanted, void* image) {
  model_image_header header = *wanted;
  int slot = 0;
  const int status = find_newest(flash, wanted, &slot, &header);
  if (status != MODEL_OK) return status;
  if (!read_pages(flash, slot, 0, image, wanted->bytes) || memcmp(image, &header, sizeof header) != 0)
    return MODEL_RESET;
  return content_crc_of(image, wanted->bytes) == header.content_crc ? MODEL_OK : MODEL_RESET;
}
