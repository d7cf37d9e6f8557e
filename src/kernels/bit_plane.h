#pragma once

// Packs and unpacks the bits of quantized codes in ggml's interleaved order.

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/byte_order.h"

namespace weightcast::kernels {

/// Bits [Low, Low + Width) of `Count` codes, interleaved as ggml interleaves them: `Stride`
/// consecutive codes go to the lowest bits of `Stride` consecutive bytes, the next `Stride` codes
/// to the bits above those, and so on until the bytes are full.
///
/// The loops have fixed lengths and run along the stride, so compilers turn them into vector code
/// for whichever instruction set they are inlined into.
template <std::size_t Count, int Low, int Width, std::size_t Stride>
class BitPlane {
 public:
  void put(const std::uint8_t* __restrict codes) {
    if constexpr (is_bit_string) {
      for (std::size_t i = 0; i < bytes_.size(); ++i) {
        const std::uint64_t bits = (load<std::uint64_t>(codes + 8 * i) >> Low) & each_byte;
        bytes_[i] = static_cast<std::uint8_t>((bits * 0x0102040810204080) >> 56);
      }
    } else {
      for (std::size_t row = 0; row < bytes_.size(); row += Stride) {
        for (std::size_t i = 0; i < Stride; ++i) {
          std::uint8_t byte = 0;
          for (std::size_t layer = 0; layer < layers; ++layer) {
            const std::uint8_t code = codes[row * layers + layer * Stride + i];
            byte |= static_cast<std::uint8_t>(((code >> Low) & mask) << (layer * Width));
          }
          bytes_[row + i] = byte;
        }
      }
    }
  }

  /// The plane that holds bit 0 overwrites the codes; any other adds its bits to them.
  void get(std::uint8_t* __restrict codes) const {
    if constexpr (is_bit_string) {
      for (std::size_t i = 0; i < bytes_.size(); ++i) {
        const std::uint64_t apart = (bytes_[i] * each_byte) & 0x8040201008040201;
        const std::uint64_t bits = ((apart + 0x7F * each_byte) >> 7) & each_byte;
        store((Low == 0 ? 0 : load<std::uint64_t>(codes + 8 * i)) | (bits << Low), codes + 8 * i);
      }
    } else {
      for (std::size_t row = 0; row < bytes_.size(); row += Stride) {
        for (std::size_t i = 0; i < Stride; ++i) {
          for (std::size_t layer = 0; layer < layers; ++layer) {
            std::uint8_t& code = codes[row * layers + layer * Stride + i];
            const auto bits = ((bytes_[row + i] >> (layer * Width)) & mask) << Low;
            code = static_cast<std::uint8_t>((Low == 0 ? 0 : code) | bits);
          }
        }
      }
    }
  }

  const std::uint8_t* data() const { return bytes_.data(); }

 private:
  static constexpr std::size_t layers = 8 / Width;
  static constexpr int mask = (1 << Width) - 1;
  // With no stride to run along, a multiplication gathers or spreads eight bits at once.
  static constexpr bool is_bit_string = Width == 1 && Stride == 1;
  static constexpr std::uint64_t each_byte = 0x0101010101010101;

  std::array<std::uint8_t, Count / layers> bytes_;
};

}  // namespace weightcast::kernels
