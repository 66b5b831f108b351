// Saves and loads an image, whose format is in docs/reference/exported_c.md. A save goes to the slot that
// does not hold the newest whole image, so a write that is cut short costs only itself.
#include <string.h>

#include "targets/c/kernels/crc.h"
#include "targets/c/kernels/model.h"

// --- image_part image_plan flash_slot find_part read_pages flash_holds
// A member of the state. It has a row for each key that an image may know it by.
typedef struct {
  uint32_t key[2], offset, bytes;
  uint32_t version1_offset;
} image_part;

typedef struct {
  model_image_header header;  // But for its sequence number and checks.
  uint32_t version1_hash[2], version1_bytes;
  const image_part* parts;  // Up to one of 0 bytes.
  const uint32_t* directory;
  size_t directory_bytes;
} image_plan;

typedef struct {
  const model_flash* flash;
  int slot;
  model_image_header header;
} flash_slot;

static const image_part* find_part(const image_plan* plan, const uint32_t* key) {
  for (const image_part* part = plan->parts; part->bytes != 0; ++part) {
    if (part->key[0] == key[0] && part->key[1] == key[1]) return part;
  }
  return NULL;
}

static int read_pages(const flash_slot* from, size_t offset, void* bytes, size_t count) {
  const model_flash* flash = from->flash;
  for (size_t done = 0, piece; done < count; done += piece) {
    piece = flash->page_bytes - (offset + done) % flash->page_bytes;
    if (piece > count - done) piece = count - done;
    if (flash->read(flash->context, from->slot, offset + done, (uint8_t*)bytes + done, piece) != 0) return 0;
  }
  return 1;
}

static int flash_holds(const flash_slot* from, size_t offset, void* bytes, size_t count) {
  uint32_t piece[32];
  for (size_t done = 0, size; done < count; done += size) {
    size = count - done < sizeof piece ? count - done : sizeof piece;
    if (!read_pages(from, offset + done, piece, size) || memcmp(piece, (uint8_t*)bytes + done, size) != 0)
      return 0;
  }
  return 1;
}

// --- visit_parts check_content inspect_slot find_newest: image_plan continue_crc
// Calls `visit`, unless it is null, on each part of a whole image that this model has a place for.
static int visit_parts(const flash_slot* from, const image_plan* plan, uint8_t* state,
                       int (*visit)(const flash_slot*, size_t, void*, size_t)) {
  uint32_t last[2],
      entry[4];  // The parts' count and offset; one part's key, offset, and whether it is learned.
  if (from->header.version == 1) {
    for (const image_part* part = plan->parts; visit != NULL && part->bytes != 0; ++part) {
      if (!visit(from, part->version1_offset, state + part->offset, part->bytes)) return MODEL_FLASH_FAILED;
    }
    return MODEL_OK;
  }
  if (!read_pages(from, from->header.bytes - sizeof last, last, sizeof last)) return MODEL_FLASH_FAILED;
  for (uint32_t i = 0; i < last[0]; ++i) {
    if (!read_pages(from, last[1] + i * sizeof entry, entry, sizeof entry)) return MODEL_FLASH_FAILED;
    const image_part* part = find_part(plan, entry);
    if (part == NULL && entry[3] != 0) return MODEL_OTHER_MODEL;
    if (part != NULL && visit != NULL && !visit(from, entry[2], state + part->offset, part->bytes))
      return MODEL_FLASH_FAILED;
  }
  return MODEL_OK;
}

static int check_content(const flash_slot* from) {
  uint32_t piece[32], crc = 0;
  for (size_t offset = sizeof from->header, size; offset < from->header.bytes; offset += size) {
    size = from->header.bytes - offset < sizeof piece ? from->header.bytes - offset : sizeof piece;
    if (!read_pages(from, offset, piece, size)) return MODEL_FLASH_FAILED;
    crc = continue_crc(crc, piece, size);
  }
  return crc == from->header.content_crc ? MODEL_OK : MODEL_NO_IMAGE;
}

// Another model's image is not read, since it may be larger than this one's slots.
static int inspect_slot(const flash_slot* from, const image_plan* plan) {
  const model_image_header* found = &from->header;
  if (found->version == 1) {
    if (found->bytes != plan->version1_bytes ||
        memcmp(found->hash, plan->version1_hash, sizeof found->hash) != 0)
      return MODEL_OTHER_MODEL;
  } else if (found->version != plan->header.version) {
    return MODEL_OTHER_VERSION;
  } else if (memcmp(found->hash, plan->header.hash, sizeof found->hash) != 0 &&
             !find_part(plan, found->hash)) {
    return MODEL_OTHER_MODEL;
  }
  const int status = found->bytes % 8 == 0 ? check_content(from) : MODEL_NO_IMAGE;
  return status == MODEL_OK ? visit_parts(from, plan, NULL, NULL) : status;
}

// Sets `kept` to the slot of the newest image that can be loaded, or failing that to the one written last,
// and `sequence` to the number of the last save.
static int find_newest(const model_flash* flash, const image_plan* plan, flash_slot* kept,
                       uint32_t* sequence) {
  flash_slot slots[2] = {{.flash = flash, .slot = 0}, {.flash = flash, .slot = 1}};
  int written[2], status = MODEL_NO_IMAGE;
  for (int i = 0; i < 2; ++i) {
    model_image_header* found = &slots[i].header;
    if (flash->page_bytes == 0 || !read_pages(&slots[i], 0, found, sizeof *found)) return MODEL_FLASH_FAILED;
    written[i] = found->magic == plan->header.magic &&
                 found->header_crc == continue_crc(0, found, offsetof(model_image_header, header_crc));
  }
  // The difference orders two sequence numbers even when they have wrapped around.
  const int last =
      !written[0] || (written[1] && slots[1].header.sequence - slots[0].header.sequence < 0x80000000U);
  *kept = slots[last];
  *sequence = written[last] ? kept->header.sequence : 0;
  for (int age = 0; age < 2; ++age) {
    const int verdict = written[last ^ age] ? inspect_slot(&slots[last ^ age], plan) : MODEL_NO_IMAGE;
    if (verdict == MODEL_OK) *kept = slots[last ^ age];
    if (verdict == MODEL_OK || verdict == MODEL_FLASH_FAILED) return verdict;
    if (status == MODEL_NO_IMAGE) status = verdict;
  }
  return status;
}

// --- write_image save_image take_image: find_newest
static int write_image(const flash_slot* to, uint8_t* image, size_t bytes) {
  const model_flash* flash = to->flash;
  uint8_t last;
  // A header that promises more than its slot has would make each later load fail.
  if (!read_pages(to, bytes - 1, &last, 1)) return 0;
  for (size_t offset = 0, count; offset < bytes; offset += count) {
    count = bytes - offset < flash->page_bytes ? bytes - offset : flash->page_bytes;
    if (flash->write(flash->context, to->slot, offset, image + offset, count) != 0) return 0;
  }
  return flash_holds(to, 0, image, bytes);
}

// A page is written from one piece of RAM, so the image is put together in the state: its directory borrows
// the room of the temporaries.
static int save_image(const model_flash* flash, const image_plan* plan, uint8_t* image) {
  model_image_header header = plan->header, before;
  const size_t bytes = header.bytes, content = bytes - sizeof header;
  flash_slot slot;
  const int found = find_newest(flash, plan, &slot, &header.sequence);
  int saved = 1;
  if (found == MODEL_FLASH_FAILED) return found;
  memcpy(image + bytes - plan->directory_bytes, plan->directory, plan->directory_bytes);
  header.content_crc = continue_crc(0, image + sizeof header, content);
  if (found != MODEL_OK || slot.header.bytes != bytes || slot.header.content_crc != header.content_crc ||
      !flash_holds(&slot, sizeof header, image + sizeof header, content)) {
    ++header.sequence;
    header.header_crc = continue_crc(0, &header, offsetof(model_image_header, header_crc));
    memcpy(&before, image, sizeof before);
    memcpy(image, &header, sizeof header);
    slot.slot ^= 1;
    saved = write_image(&slot, image, bytes);
    if (!saved) memcpy(image, &before, sizeof before);
  }
  memset(image + bytes - plan->directory_bytes, 0, plan->directory_bytes);
  return saved ? MODEL_OK : MODEL_FLASH_FAILED;
}

// Of a slot that has passed its check, which it must pass again afterwards.
static int take_image(const flash_slot* from, const image_plan* plan, uint8_t* state) {
  memcpy(state, &from->header, sizeof from->header);
  return visit_parts(from, plan, state, read_pages) == MODEL_OK &&
         visit_parts(from, plan, state, flash_holds) == MODEL_OK && check_content(from) == MODEL_OK;
}
