// The checksum of an image, for the device and for the host that reads it back.
#pragma once
#include <stddef.h>
#include <stdint.h>

// --- crc_step continue_crc
// Four bits at a time, for a table of 64 bytes.
static inline uint32_t crc_step(uint32_t crc) {
  static const uint32_t table[16] = {0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
                                     0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
                                     0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
  crc = crc >> 4 ^ table[crc & 15];
  return crc >> 4 ^ table[crc & 15];
}

// The CRC-32 of zlib, of a multiple of four bytes. `crc` is that of the bytes before these, or 0.
static inline uint32_t continue_crc(uint32_t crc, const void* bytes, size_t count) {
  crc = ~crc;
  for (const uint8_t *at = (const uint8_t*)bytes, *end = at + count; at != end; at += 4) {
    crc ^= (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
    crc = crc_step(crc_step(crc_step(crc_step(crc))));
  }
  return ~crc;
}
