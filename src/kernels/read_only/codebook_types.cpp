// Members are in file order. A "run" is the eight weights that share one byte of signs.

#include <bit>

#include "kernels/blocks.h"
#include "kernels/read_only/codebooks.h"
#include "kernels/read_only/codecs.h"

namespace weightcast::kernels {
namespace {

template <std::size_t Count>
using Bytes = std::array<std::uint8_t, Count>;

constexpr std::size_t runs = 32;

/// Field `index` of a little-endian string of fields of `Width` bits.
template <unsigned Width>
unsigned field(const std::uint8_t* bytes, std::size_t index) {
  return (bytes[index * Width / 8] >> (index * Width % 8)) & ((1U << Width) - 1);
}

/// Seven signs are stored, and the eighth makes the number of minus signs even.
unsigned with_parity(unsigned signs) {
  signs &= 0x7F;
  return signs | ((std::popcount(signs) & 1U) << 7);
}

template <const Codebook& Book>
void put_entry(unsigned index, float scale, unsigned signs, float* out) {
  const char* digits = Book.digits.data() + index * Book.width;
  for (std::size_t i = 0; i < Book.width; ++i) {
    const float value = scale * Book.levels[static_cast<std::size_t>(digits[i] - '0')];
    out[i] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) ^ (signs >> i << 31));
  }
}

/// The one-bit types have no signs; they shift a run of -1, 0 and 1 by an eighth, up or down.
void put_shifted_entry(unsigned index, float scale, bool down, float* out) {
  const char* digits = iq1_s_book.digits.data() + index * iq1_s_book.width;
  for (std::size_t i = 0; i < iq1_s_book.width; ++i) {
    const float level = iq1_s_book.levels[static_cast<std::size_t>(digits[i] - '0')];
    out[i] = scale * (level + (down ? -0.125F : 0.125F));
  }
}

float odd_multiple(float d, unsigned code) { return d * static_cast<float>(2 * code + 1); }

struct SuperBlock {
  static constexpr std::size_t elements = 256;
};

struct IQ1_S : SuperBlock {
  Half d;
  Bytes<32> indices;
  Bytes<16> extras;  // For four runs: three more bits of each index, a scale, a direction.

  void decode(float* out) const {
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned extra = load<std::uint16_t>(&extras[r / 4 * 2]);
      put_shifted_entry(indices[r] | (((extra >> (r % 4 * 3)) & 7) << 8),
                        odd_multiple(d.value(), (extra >> 12) & 7), extra >> 15 != 0, out + 8 * r);
    }
  }
};

struct IQ1_M : SuperBlock {
  Bytes<32> indices;
  Bytes<16> extras;  // A nibble for each run: three more bits of its index, a direction.
  Bytes<8> scales;   // Four words of four 3-bit scales, with a nibble of `d` on top of each.

  void decode(float* out) const {
    unsigned d_bits = 0;
    for (std::size_t k = 0; k < 4; ++k) d_bits |= field<4>(scales.data(), 4 * k + 3) << (4 * k);
    const float d = widen<f16>(static_cast<std::uint16_t>(d_bits));
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned extra = field<4>(extras.data(), r);
      const unsigned word = load<std::uint16_t>(&scales[r / 8 * 2]);
      put_shifted_entry(indices[r] | ((extra & 7) << 8),
                        odd_multiple(d, (word >> (r / 2 % 4 * 3)) & 7), extra >> 3 != 0,
                        out + 8 * r);
    }
  }
};

struct IQ2_XXS : SuperBlock {
  Half d;
  Bytes<64> groups;  // For four runs: their indices, then a word of their signs and a scale.

  void decode(float* out) const {
    for (std::size_t r = 0; r < runs; ++r) {
      const std::uint8_t* group = &groups[r / 4 * 8];
      const auto word = load<std::uint32_t>(group + 4);
      put_entry<iq2_xxs_book>(group[r % 4], odd_multiple(d.value(), word >> 28) / 8,
                              with_parity(word >> (r % 4 * 7)), out + 8 * r);
    }
  }
};

struct IQ2_XS : SuperBlock {
  Half d;
  Bytes<64> words;  // For each run: nine bits of index, seven of signs.
  Bytes<8> scales;

  void decode(float* out) const {
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned word = load<std::uint16_t>(&words[2 * r]);
      put_entry<iq2_xs_book>(word & 511,
                             odd_multiple(d.value(), field<4>(scales.data(), r / 2)) / 8,
                             with_parity(word >> 9), out + 8 * r);
    }
  }
};

struct IQ2_S : SuperBlock {
  Half d;
  Bytes<32> indices;
  Bytes<32> signs;
  Bytes<8> index_tops;
  Bytes<8> scales;

  void decode(float* out) const {
    for (std::size_t r = 0; r < runs; ++r) {
      put_entry<iq2_s_book>(indices[r] | (field<2>(index_tops.data(), r) << 8),
                            odd_multiple(d.value(), field<4>(scales.data(), r / 2)) / 8, signs[r],
                            out + 8 * r);
    }
  }
};

// In the three-bit types an entry is half a run.

struct IQ3_XXS : SuperBlock {
  Half d;
  Bytes<64> indices;
  Bytes<32> words;  // For four runs: their signs and a scale.

  void decode(float* out) const {
    for (std::size_t e = 0; e < 2 * runs; ++e) {
      const auto word = load<std::uint32_t>(&words[e / 8 * 4]);
      put_entry<iq3_xxs_book>(indices[e], odd_multiple(d.value(), word >> 28) / 4,
                              with_parity(word >> (e / 2 % 4 * 7)) >> (e % 2 * 4), out + 4 * e);
    }
  }
};

struct IQ3_S : SuperBlock {
  Half d;
  Bytes<64> indices;
  Bytes<8> index_tops;
  Bytes<32> signs;
  Bytes<4> scales;

  void decode(float* out) const {
    for (std::size_t e = 0; e < 2 * runs; ++e) {
      put_entry<iq3_s_book>(indices[e] | (field<1>(index_tops.data(), e) << 8),
                            odd_multiple(d.value(), field<4>(scales.data(), e / 8)),
                            field<4>(signs.data(), e), out + 4 * e);
    }
  }
};

template <std::size_t Count>
void put_levels(const BitPlane<Count, 0, 4, 16>& plane, const float* scales, float* out) {
  constexpr std::array<float, 16> levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
  Bytes<Count> codes{};
  plane.get(codes.data());
  for (std::size_t i = 0; i < Count; ++i) out[i] = scales[i / 32] * levels[codes[i]];
}

struct IQ4_NL {
  static constexpr std::size_t elements = 32;
  Half d;
  BitPlane<32, 0, 4, 16> codes;

  void decode(float* out) const {
    const float scale = d.value();
    put_levels(codes, &scale, out);
  }
};

struct IQ4_XS : SuperBlock {
  Half d;
  Bytes<2> scale_tops;
  Bytes<4> scale_lows;
  BitPlane<256, 0, 4, 16> codes;

  void decode(float* out) const {
    std::array<float, 8> scales{};
    for (std::size_t j = 0; j < scales.size(); ++j) {
      const unsigned stored =
          field<4>(scale_lows.data(), j) | (field<2>(scale_tops.data(), j) << 4);
      scales[j] = d.value() * (static_cast<float>(stored) - 32);
    }
    put_levels(codes, scales.data(), out);
  }
};

}  // namespace

std::map<DType, Codec> codebook_codecs() {
  return {
      {DType::IQ1_S, decoder_of<IQ1_S>()},     {DType::IQ1_M, decoder_of<IQ1_M>()},
      {DType::IQ2_XXS, decoder_of<IQ2_XXS>()}, {DType::IQ2_XS, decoder_of<IQ2_XS>()},
      {DType::IQ2_S, decoder_of<IQ2_S>()},     {DType::IQ3_XXS, decoder_of<IQ3_XXS>()},
      {DType::IQ3_S, decoder_of<IQ3_S>()},     {DType::IQ4_NL, decoder_of<IQ4_NL>()},
      {DType::IQ4_XS, decoder_of<IQ4_XS>()},
  };
}

}  // namespace weightcast::kernels
