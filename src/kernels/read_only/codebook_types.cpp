// Decodes the IQ1, IQ2 and IQ3 types, whose codes are entries of a code book.
//
// Members are in file order. A "run" is the eight weights that share one byte of signs.

#include <bit>
#include <cstring>
#include <vector>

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
  static constexpr auto table = [] {
    Bytes<128> all{};
    for (unsigned i = 0; i < all.size(); ++i) {
      all[i] = static_cast<std::uint8_t>(i | ((std::popcount(i) & 1U) << 7));
    }
    return all;
  }();
  return table[signs & 0x7F];
}

/// Four weights. Tables of these let the compiler scale and negate them with one instruction each.
template <typename T>
struct alignas(16) Four : std::array<T, 4> {};

/// A code book's entries as floats. They are built on first use, so that only a program that meets
/// the type pays for them.
template <const Codebook& Book>
const Four<float>* entries_of() {
  static const std::vector<Four<float>> entries = [] {
    std::vector<Four<float>> values(Book.digits.size() / 4);
    for (std::size_t i = 0; i < Book.digits.size(); ++i) {
      values[i / 4][i % 4] = Book.levels[static_cast<std::size_t>(Book.digits[i] - '0')];
    }
    return values;
  }();
  return entries.data();
}

constexpr auto sign_factors = [] {
  std::array<Four<float>, 16> factors{};
  for (std::size_t i = 0; i < 64; ++i) factors[i / 4][i % 4] = ((i / 4 >> i % 4) & 1) != 0 ? -1 : 1;
  return factors;
}();

/// A code book, looked up once for each block.
template <const Codebook& Book>
class Entries {
 public:
  void put(unsigned index, float scale, unsigned signs, float* out) const {
    for (std::size_t k = 0; k < fours; ++k, signs >>= 4) {
      Four<float> values = entries_[index * fours + k];
      for (std::size_t i = 0; i < 4; ++i) {
        values[i] = scale * values[i] * sign_factors[signs & 15][i];
      }
      std::memcpy(out + 4 * k, &values, sizeof values);
    }
  }

  /// The one-bit types have no signs; they shift a run of -1, 0 and 1 by an eighth, up or down.
  void put_shifted(unsigned index, float scale, unsigned down, float* out) const {
    const float shift = 0.125F * sign_factors[down][0];
    for (std::size_t k = 0; k < fours; ++k) {
      Four<float> values = entries_[index * fours + k];
      for (float& value : values) value = scale * (value + shift);
      std::memcpy(out + 4 * k, &values, sizeof values);
    }
  }

 private:
  static constexpr std::size_t fours = Book.width / 4;
  const Four<float>* entries_ = entries_of<Book>();
};

float odd_multiple(float d, unsigned code) { return d * static_cast<float>(2 * code + 1); }

struct SuperBlock {
  static constexpr std::size_t elements = 256;
};

struct IQ1_S : SuperBlock {
  Half d;
  Bytes<32> indices;
  Bytes<16> extras;  // For four runs: three more bits of each index, a scale, a direction.

  void decode(float* out) const {
    const Entries<iq1_s_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned extra = load<std::uint16_t>(&extras[r / 4 * 2]);
      book.put_shifted(indices[r] | (((extra >> (r % 4 * 3)) & 7) << 8),
                       odd_multiple(unit, (extra >> 12) & 7), extra >> 15, out + 8 * r);
    }
  }
};

struct IQ1_M : SuperBlock {
  Bytes<32> indices;
  Bytes<16> extras;  // A nibble for each run: three more bits of its index, a direction.
  Bytes<8> scales;   // Four words of four 3-bit scales, with a nibble of `d` on top of each.

  void decode(float* out) const {
    const Entries<iq1_s_book> book;
    unsigned d_bits = 0;
    for (std::size_t k = 0; k < 4; ++k) d_bits |= field<4>(scales.data(), 4 * k + 3) << (4 * k);
    const float d = widen<f16>(static_cast<std::uint16_t>(d_bits));
#pragma GCC unroll 8
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned extra = field<4>(extras.data(), r);
      const unsigned word = load<std::uint16_t>(&scales[r / 8 * 2]);
      book.put_shifted(indices[r] | ((extra & 7) << 8),
                       odd_multiple(d, (word >> (r / 2 % 4 * 3)) & 7), extra >> 3, out + 8 * r);
    }
  }
};

struct IQ2_XXS : SuperBlock {
  Half d;
  Bytes<64> groups;  // For four runs: their indices, then a word of their signs and a scale.

  void decode(float* out) const {
    const Entries<iq2_xxs_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t r = 0; r < runs; ++r) {
      const std::uint8_t* group = &groups[r / 4 * 8];
      const auto word = load<std::uint32_t>(group + 4);
      book.put(group[r % 4], odd_multiple(unit, word >> 28) / 8, with_parity(word >> (r % 4 * 7)),
               out + 8 * r);
    }
  }
};

struct IQ2_XS : SuperBlock {
  Half d;
  Bytes<64> words;  // For each run: nine bits of index, seven of signs.
  Bytes<8> scales;

  void decode(float* out) const {
    const Entries<iq2_xs_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t r = 0; r < runs; ++r) {
      const unsigned word = load<std::uint16_t>(&words[2 * r]);
      book.put(word & 511, odd_multiple(unit, field<4>(scales.data(), r / 2)) / 8,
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
    const Entries<iq2_s_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t r = 0; r < runs; ++r) {
      book.put(indices[r] | (field<2>(index_tops.data(), r) << 8),
               odd_multiple(unit, field<4>(scales.data(), r / 2)) / 8, signs[r], out + 8 * r);
    }
  }
};

// In the three-bit types an entry is half a run.

struct IQ3_XXS : SuperBlock {
  Half d;
  Bytes<64> indices;
  Bytes<32> words;  // For four runs: their signs and a scale.

  void decode(float* out) const {
    const Entries<iq3_xxs_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t e = 0; e < 2 * runs; ++e) {
      const auto word = load<std::uint32_t>(&words[e / 8 * 4]);
      book.put(indices[e], odd_multiple(unit, word >> 28) / 4,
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
    const Entries<iq3_s_book> book;
    const float unit = d.value();
#pragma GCC unroll 8
    for (std::size_t e = 0; e < 2 * runs; ++e) {
      book.put(indices[e] | (field<1>(index_tops.data(), e) << 8),
               odd_multiple(unit, field<4>(scales.data(), e / 8)), field<4>(signs.data(), e),
               out + 4 * e);
    }
  }
};

}  // namespace

std::map<DType, Codec> codebook_codecs() {
  return {
      {DType::IQ1_S, decoder_of<IQ1_S>()},     {DType::IQ1_M, decoder_of<IQ1_M>()},
      {DType::IQ2_XXS, decoder_of<IQ2_XXS>()}, {DType::IQ2_XS, decoder_of<IQ2_XS>()},
      {DType::IQ2_S, decoder_of<IQ2_S>()},     {DType::IQ3_XXS, decoder_of<IQ3_XXS>()},
      {DType::IQ3_S, decoder_of<IQ3_S>()},
  };
}

}  // namespace weightcast::kernels
