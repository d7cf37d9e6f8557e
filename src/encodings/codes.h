#pragma once

// Codes of 1 to 16 bits that each stand for a number, and how SDNQ packs them into bytes.

#include <cstdint>
#include <span>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast::encodings {

/// Packs the shortest runs of codes that fill whole bytes or, above 8 bits, whole 16-bit words.
class BitPacking {
 public:
  explicit BitPacking(unsigned bits);

  std::uint64_t run_codes() const { return run_codes_; }
  std::uint64_t run_bytes() const { return run_codes_ * bits_ / 8; }

  /// `codes` is a whole number of runs.
  void unpack(const std::byte* bytes, std::span<std::uint16_t> codes) const;
  /// `bytes` must start as zeros.
  void pack(std::span<const std::uint16_t> codes, std::byte* bytes) const;

 private:
  /// Some bits of one code of a run, which all lie in one byte.
  struct Field {
    unsigned code;
    unsigned code_shift;
    unsigned byte;
    unsigned byte_shift;
    unsigned mask;
  };

  void add_fields(unsigned code, unsigned code_shift, unsigned first_bit, unsigned count);

  unsigned bits_;
  unsigned run_codes_;
  std::vector<Field> fields_;
};

/// Stored codes, and the number that each stands for.
struct Codes {
  Tensor stored;
  /// As many as the width of a code allows. Empty if the stored type itself gives the numbers.
  std::vector<float> levels{};
};

/// The numbers of the codes, in order.
Tensor numbers_of(const Codes& codes, Shape shape);

}  // namespace weightcast::encodings
