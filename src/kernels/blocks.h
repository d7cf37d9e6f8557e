#pragma once

// The byte layout of ggml's block types, with no arithmetic. Members are in file order.
//
// A block is one or more groups of weights, and each weight is a small unsigned code:
//
//   weight = scale * (code - zero_code) + offset
//
// A direct block is one group: its scale is `d` and its offset `m`. A K block has many, and for
// each a small integer `scale` and `min`: the group's scale is d * scale, its offset -(dmin * min).
// In the IQ4 types, a level from a table takes the place of (code - zero_code).

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/byte_order.h"
#include "kernels/bit_plane.h"
#include "kernels/minifloat.h"

namespace weightcast::kernels {

/// An F16 with no alignment.
class Half {
 public:
  Half() = default;
  explicit Half(float value) { store(narrow<f16>(value), bytes_.data()); }

  float value() const { return widen<f16>(load<std::uint16_t>(bytes_.data())); }

 private:
  std::array<std::uint8_t, 2> bytes_;
};

template <std::size_t Elements, std::size_t Group, int Bits, bool HasOffset>
struct BlockShape {
  static constexpr std::size_t elements = Elements;
  static constexpr std::size_t group = Group;
  static constexpr std::size_t groups = Elements / Group;
  static constexpr bool has_offset = HasOffset;
  static constexpr bool has_levels = false;
  static constexpr float top_code = (1 << Bits) - 1;
  static constexpr float zero_code = HasOffset ? 0 : 1 << (Bits - 1);
};

struct Q8_0 : BlockShape<32, 32, 8, false> {
  Half d;
  std::array<std::uint8_t, 32> signed_codes;

  void put_codes(const std::uint8_t* __restrict codes) {
    for (std::size_t i = 0; i < elements; ++i) signed_codes[i] = codes[i] ^ 0x80;
  }
  void get_codes(std::uint8_t* __restrict codes) const {
    for (std::size_t i = 0; i < elements; ++i) codes[i] = signed_codes[i] ^ 0x80;
  }
};

struct Q4_0 : BlockShape<32, 32, 4, false> {
  Half d;
  BitPlane<32, 0, 4, 16> low;
};

struct Q4_1 : BlockShape<32, 32, 4, true> {
  Half d;
  Half m;
  BitPlane<32, 0, 4, 16> low;
};

struct Q5_0 : BlockShape<32, 32, 5, false> {
  Half d;
  BitPlane<32, 4, 1, 1> high;
  BitPlane<32, 0, 4, 16> low;
};

struct Q5_1 : BlockShape<32, 32, 5, true> {
  Half d;
  Half m;
  BitPlane<32, 4, 1, 1> high;
  BitPlane<32, 0, 4, 16> low;
};

/// A K group's integers. With an offset both run from 0 to `scale_limit`; without one the scale
/// runs from -scale_limit to scale_limit - 1.
struct GroupScale {
  int scale = 0;
  int min = 0;
};

class NibbleScales {
 public:
  static constexpr float scale_limit = 15;

  void put(const GroupScale* groups) {
    for (std::size_t j = 0; j < 16; ++j) {
      bytes_[j] = static_cast<std::uint8_t>(groups[j].scale | (groups[j].min << 4));
    }
  }
  GroupScale get(std::size_t j) const { return {bytes_[j] & 15, bytes_[j] >> 4}; }

 private:
  std::array<std::uint8_t, 16> bytes_;
};

/// Groups 0 to 3 fill six bits of a byte each. Groups 4 to 7 keep their low bits in the last four
/// bytes, and their top two in the bits left over.
class SixBitScalePairs {
 public:
  static constexpr float scale_limit = 63;

  void put(const GroupScale* groups) {
    for (std::size_t j = 0; j < 4; ++j) {
      const GroupScale early = groups[j];
      const GroupScale late = groups[j + 4];
      bytes_[j] = static_cast<std::uint8_t>(early.scale | (late.scale >> 4 << 6));
      bytes_[j + 4] = static_cast<std::uint8_t>(early.min | (late.min >> 4 << 6));
      bytes_[j + 8] = static_cast<std::uint8_t>((late.scale & 15) | ((late.min & 15) << 4));
    }
  }
  GroupScale get(std::size_t j) const {
    if (j < 4) return {bytes_[j] & 63, bytes_[j + 4] & 63};
    return {(bytes_[j + 4] & 15) | (bytes_[j - 4] >> 6 << 4),
            (bytes_[j + 4] >> 4) | (bytes_[j] >> 6 << 4)};
  }

 private:
  std::array<std::uint8_t, 12> bytes_;
};

/// Stored with 32 added: the low four bits in eight bytes, then the top two in four bytes.
class SixBitSignedScales {
 public:
  static constexpr float scale_limit = 32;

  void put(const GroupScale* groups) {
    bytes_ = {};
    for (std::size_t j = 0; j < 16; ++j) {
      const int stored = groups[j].scale + 32;
      bytes_[j % 8] |= static_cast<std::uint8_t>((stored & 15) << (j / 8 * 4));
      bytes_[8 + j % 4] |= static_cast<std::uint8_t>(stored >> 4 << (j / 4 * 2));
    }
  }
  GroupScale get(std::size_t j) const {
    const int low = (bytes_[j % 8] >> (j / 8 * 4)) & 15;
    const int high = (bytes_[8 + j % 4] >> (j / 4 * 2)) & 3;
    return {(low | (high << 4)) - 32};
  }

 private:
  std::array<std::uint8_t, 12> bytes_;
};

class ByteScales {
 public:
  static constexpr float scale_limit = 128;

  void put(const GroupScale* groups) {
    for (std::size_t j = 0; j < 16; ++j) bytes_[j] = static_cast<std::int8_t>(groups[j].scale);
  }
  GroupScale get(std::size_t j) const { return {bytes_[j]}; }

 private:
  std::array<std::int8_t, 16> bytes_;
};

/// Stored with 32 added: the top two bits in two bytes, then the low four in four bytes.
class EightSignedScales {
 public:
  static constexpr float scale_limit = 32;

  void put(const GroupScale* groups) {
    bytes_ = {};
    for (std::size_t j = 0; j < 8; ++j) {
      const int stored = groups[j].scale + 32;
      bytes_[j / 4] |= static_cast<std::uint8_t>(stored >> 4 << (j % 4 * 2));
      bytes_[2 + j / 2] |= static_cast<std::uint8_t>((stored & 15) << (j % 2 * 4));
    }
  }
  GroupScale get(std::size_t j) const {
    const int high = (bytes_[j / 4] >> (j % 4 * 2)) & 3;
    const int low = (bytes_[2 + j / 2] >> (j % 2 * 4)) & 15;
    return {(low | (high << 4)) - 32};
  }

 private:
  std::array<std::uint8_t, 6> bytes_;
};

struct Q2_K : BlockShape<256, 16, 2, true> {
  NibbleScales scales;
  BitPlane<256, 0, 2, 32> low;
  Half d;
  Half dmin;
};

struct Q3_K : BlockShape<256, 16, 3, false> {
  BitPlane<256, 2, 1, 32> high;
  BitPlane<256, 0, 2, 32> low;
  SixBitSignedScales scales;
  Half d;
};

struct Q4_K : BlockShape<256, 32, 4, true> {
  Half d;
  Half dmin;
  SixBitScalePairs scales;
  BitPlane<256, 0, 4, 32> low;
};

struct Q5_K : BlockShape<256, 32, 5, true> {
  Half d;
  Half dmin;
  SixBitScalePairs scales;
  BitPlane<256, 4, 1, 32> high;
  BitPlane<256, 0, 4, 32> low;
};

struct Q6_K : BlockShape<256, 16, 6, false> {
  BitPlane<256, 0, 4, 64> low;
  BitPlane<256, 4, 2, 32> high;
  ByteScales scales;
  Half d;
};

inline constexpr std::array<std::int8_t, 16> iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                        1,    13,   25,  38,  53,  69,  89,  113};

struct IQ4_NL : BlockShape<32, 32, 4, false> {
  static constexpr bool has_levels = true;
  Half d;
  BitPlane<32, 0, 4, 16> low;
};

struct IQ4_XS : BlockShape<256, 32, 4, false> {
  static constexpr bool has_levels = true;
  Half d;
  EightSignedScales scales;
  BitPlane<256, 0, 4, 16> low;
};

static_assert(sizeof(Q8_0) == 34 && sizeof(Q4_0) == 18 && sizeof(Q4_1) == 20 &&
              sizeof(Q5_0) == 22 && sizeof(Q5_1) == 24 && sizeof(Q2_K) == 84 &&
              sizeof(Q3_K) == 110 && sizeof(Q4_K) == 144 && sizeof(Q5_K) == 176 &&
              sizeof(Q6_K) == 210 && sizeof(IQ4_NL) == 18 && sizeof(IQ4_XS) == 136);

template <typename Block>
concept KBlock = requires(Block block) { block.scales; };

template <typename Block>
void put_codes(Block& block, const std::uint8_t* codes) {
  if constexpr (requires { block.put_codes(codes); }) block.put_codes(codes);
  if constexpr (requires { block.low; }) block.low.put(codes);
  if constexpr (requires { block.high; }) block.high.put(codes);
}

template <typename Block>
void get_codes(const Block& block, std::uint8_t* codes) {
  if constexpr (requires { block.get_codes(codes); }) block.get_codes(codes);
  if constexpr (requires { block.low; }) block.low.get(codes);
  if constexpr (requires { block.high; }) block.high.get(codes);
}

/// What a code multiplies its group's scale by.
template <typename Block>
float step_of(std::uint8_t code) {
  if constexpr (Block::has_levels) return iq4_levels[code];
  return static_cast<float>(code) - Block::zero_code;
}

/// The values that a group's codes stand for.
struct Grid {
  float scale = 0;
  float offset = 0;
};

template <typename Block>
std::array<Grid, Block::groups> grids_of(const Block& block) {
  std::array<Grid, Block::groups> grids;
  const float d = block.d.value();
  if constexpr (KBlock<Block>) {
    float dmin = 0;
    if constexpr (Block::has_offset) dmin = block.dmin.value();
    for (std::size_t j = 0; j < Block::groups; ++j) {
      const GroupScale group = block.scales.get(j);
      grids[j] = {d * static_cast<float>(group.scale), -(dmin * static_cast<float>(group.min))};
    }
  } else {
    grids[0].scale = d;
    if constexpr (Block::has_offset) grids[0].offset = block.m.value();
  }
  return grids;
}

}  // namespace weightcast::kernels
