#pragma once

// Loading and storing numbers in unaligned bytes.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <string>

namespace weightcast {

static_assert(std::endian::native == std::endian::little,
              "tensors are little-endian in memory, and the kernels read them as they are");

/// Reads a number from memory of any alignment.
template <typename T>
T load(const void* from, std::endian order = std::endian::little) {
  std::array<std::byte, sizeof(T)> bytes{};
  std::memcpy(bytes.data(), from, sizeof(T));
  if (order == std::endian::big) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

/// Writes a little-endian number to memory of any alignment.
template <typename T>
void store(T value, void* to) {
  std::memcpy(to, &value, sizeof(T));
}

template <typename T>
void append(std::string& out, T value) {
  out.resize(out.size() + sizeof(T));
  store(value, out.data() + out.size() - sizeof(T));
}

}  // namespace weightcast
