#pragma once

// Packs a row of codes into bit planes that lie end to end, and unpacks it. Within a byte, the
// earlier column has the lower bits. Compilers turn these loops into vector code.

#include <cstddef>
#include <cstdint>

namespace weightcast::kernels {

/// Bits [Low, Low + Width) of each code. With `Reversed`, the earlier column has the higher bits.
template <int Low, int Width, bool Reversed = false>
struct RowPlane {
  static constexpr int per_byte = 8 / Width;
  static constexpr int mask = (1 << Width) - 1;
  static constexpr int shift(int k) { return (Reversed ? per_byte - 1 - k : k) * Width; }

  static void pack(const std::uint8_t* __restrict codes, std::size_t count, std::byte* row) {
    std::byte* __restrict plane = row + count * Low / 8;
    for (std::size_t i = 0; i < count / per_byte; ++i) {
      std::uint8_t byte = 0;
      for (int k = 0; k < per_byte; ++k) {
        byte |= static_cast<std::uint8_t>(((codes[i * per_byte + k] >> Low) & mask) << shift(k));
      }
      plane[i] = std::byte{byte};
    }
  }

  /// The plane that holds bit 0 overwrites the codes; any other adds its bits to them.
  static void unpack(const std::byte* row, std::size_t count, std::uint8_t* __restrict codes) {
    const std::byte* __restrict plane = row + count * Low / 8;
    for (std::size_t i = 0; i < count / per_byte; ++i) {
      for (int k = 0; k < per_byte; ++k) {
        std::uint8_t& code = codes[i * per_byte + k];
        const int bits = ((std::to_integer<std::uint8_t>(plane[i]) >> shift(k)) & mask) << Low;
        code = static_cast<std::uint8_t>((Low == 0 ? 0 : code) | bits);
      }
    }
  }
};

struct RowPacking {
  void (*pack)(const std::uint8_t* codes, std::size_t count, std::byte* row);
  void (*unpack)(const std::byte* row, std::size_t count, std::uint8_t* codes);
};

template <typename... Planes>
inline constexpr RowPacking planes{
    [](const std::uint8_t* codes, std::size_t count, std::byte* row) {
      (Planes::pack(codes, count, row), ...);
    },
    [](const std::byte* row, std::size_t count, std::uint8_t* codes) {
      (Planes::unpack(row, count, codes), ...);
    }};

inline RowPacking row_packing(unsigned bits, bool high_nibble_first) {
  switch (bits) {
    case 3: return planes<RowPlane<0, 2>, RowPlane<2, 1>>;
    case 4: return high_nibble_first ? planes<RowPlane<0, 4, true>> : planes<RowPlane<0, 4>>;
    case 5: return planes<RowPlane<0, 4>, RowPlane<4, 1>>;
    case 6: return planes<RowPlane<0, 4>, RowPlane<4, 2>>;
    default: return planes<RowPlane<0, 8>>;
  }
}

}  // namespace weightcast::kernels
