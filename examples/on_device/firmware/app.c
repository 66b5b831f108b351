// Learns from a stream of samples, one at a time. Files stand in for the sensor and for the two flash slots.
#include "board.h"
#include "net.h"
#include "records.h"
#include "semihosting.h"

static net_state net;
static sample current;
static outcome results;
static int slots[2];

static int next_sample(int file) { return host_read(file, &current, sizeof current); }

// A read beyond the file's end gives nothing, which does for an erased page.
static int read_page(void* context, int slot, size_t offset, void* bytes, size_t count) {
  const int file = ((const int*)context)[slot];
  if (!host_seek(file, offset)) return 1;
  host_read(file, bytes, count);
  return 0;
}

static int write_page(void* context, int slot, size_t offset, const void* bytes, size_t count) {
  const int file = ((const int*)context)[slot];
  return host_seek(file, offset) && host_write(file, bytes, count) ? 0 : 1;
}

static const net_flash flash = {.context = slots, .page_bytes = 2048, .read = read_page, .write = write_page};

static void score(tally* counts) {
  const int file = host_open("test.bin");
  while (next_sample(file)) {
    float scores[CLASSES];
    int32_t guess = 0;
    net_infer(&net, current.pixels, scores);
    for (int32_t other = 1; other < CLASSES; ++other) guess = scores[other] > scores[guess] ? other : guess;
    counts->seen[current.label] += 1;
    counts->right[current.label] += guess == current.label;
  }
}

static int learn(void) {
  const int stream = host_open("stream.bin"), losses = host_create("losses.bin");
  for (int seen = 0; next_sample(stream); ++seen) {
    if (seen == SETTLING_FROM) net_set_lr(&net, net.lr[0] / SETTLING_DIVISOR);
    float loss;
    if (net_learn(&net, current.pixels, &current.label, &loss) != NET_OK) return 0;
    if (!host_write(losses, &loss, sizeof loss)) return 0;
  }
  return 1;
}

int main(void) {
  slots[0] = host_create("slot0.bin");
  slots[1] = host_create("slot1.bin");
  net_init(&net);
  score(&results.before);
  if (!learn()) return 1;
  if (net_save(&net, &flash) != NET_OK) return 2;

  // As after a power cut.
  net_init(&net);
  if (net_load(&net, &flash) != NET_OK) return 3;
  score(&results.after);

  results.flash_bytes = flash_bytes();
  results.ram_bytes = ram_bytes();
  results.stack_room_bytes = stack_room_bytes();
  results.stack_bytes = stack_bytes();
  return host_write(host_create("outcome.bin"), &results, sizeof results) ? 0 : 4;
}
