// Test data in which every byte depends on its place and on a seed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace mprt::test {

inline std::uint64_t pattern_word(std::uint64_t seed, std::uint64_t offset) {
  const std::uint64_t mixed = (seed * 0xD6E8FEB86659FD93U + offset + 1) * 0x9E3779B97F4A7C15U;
  return mixed ^ mixed >> 29U;
}

inline void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + 8 <= bytes.size(); offset += 8) {
    const std::uint64_t word = pattern_word(seed, offset);
    std::memcpy(&bytes[offset], &word, 8);
  }
  const std::uint64_t last = pattern_word(seed, offset);
  if (offset != bytes.size()) std::memcpy(&bytes[offset], &last, bytes.size() - offset);
}

inline bool has_pattern(std::span<const std::byte> bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + 8 <= bytes.size(); offset += 8) {
    const std::uint64_t word = pattern_word(seed, offset);
    if (std::memcmp(&bytes[offset], &word, 8) != 0) return false;
  }
  const std::uint64_t last = pattern_word(seed, offset);
  return offset == bytes.size() || std::memcmp(&bytes[offset], &last, bytes.size() - offset) == 0;
}

}  // namespace mprt::test
