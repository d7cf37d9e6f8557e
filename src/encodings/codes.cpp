#include "encodings/codes.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "core/derived_tensors.h"
#include "core/float_source.h"
#include "core/sizes.h"

namespace weightcast::encodings {
namespace {

/// A run of bits: the first, and how many.
using BitRun = std::pair<unsigned, unsigned>;

/// The first codes of a run lie in the low bits of a word each, and the others fill what is left.
/// This gives the pieces of those, from a code's lowest bit up. A single code that takes the top
/// bits of every word, from the last word back, needs no entry.
const std::map<unsigned, std::vector<std::vector<BitRun>>>& leftover_codes() {
  // clang-format off
  static const std::map<unsigned, std::vector<std::vector<BitRun>>> table{
      {1, {{{1, 1}}, {{2, 1}}, {{3, 1}}, {{4, 1}}, {{5, 1}}, {{6, 1}}, {{7, 1}}}},
      {2, {{{2, 2}}, {{4, 2}}, {{6, 2}}}},
      {3, {{{3, 3}}, {{11, 3}}, {{19, 3}}, {{6, 2}, {22, 1}}, {{14, 2}, {23, 1}}}},
      {5, {{{5, 3}, {29, 2}}, {{13, 3}, {37, 2}}, {{21, 3}, {39, 1}, {31, 1}}}},
      {9, {{{9, 7}, {128, 2}}, {{25, 7}, {130, 2}}, {{41, 7}, {132, 2}}, {{57, 7}, {134, 2}},
           {{73, 7}, {136, 2}}, {{89, 7}, {138, 2}}, {{105, 7}, {140, 2}}, {{121, 7}, {142, 2}}}},
      {10, {{{10, 6}, {58, 4}}, {{26, 6}, {74, 4}}, {{42, 6}, {78, 2}, {62, 2}}}},
      {11, {{{11, 5}, {128, 6}}, {{27, 5}, {144, 6}}, {{43, 5}, {160, 6}}, {{59, 5}, {134, 6}},
            {{75, 5}, {150, 6}}, {{91, 5}, {166, 6}}, {{107, 5}, {140, 4}, {172, 2}},
            {{123, 5}, {156, 4}, {174, 2}}}},
      {13, {{{13, 3}, {61, 3}, {109, 3}, {157, 3}, {205, 1}},
            {{29, 3}, {77, 3}, {125, 3}, {173, 3}, {206, 1}},
            {{45, 3}, {93, 3}, {141, 3}, {189, 3}, {207, 1}}}},
  };
  // clang-format on
  return table;
}

class Unpacked final : public FloatSource {
 public:
  explicit Unpacked(const Codes& codes)
      : bytes_(reinterpreted(codes.stored, DType::U8, {codes.stored.bytes()})),
        levels_(codes.levels),
        packing_(std::countr_zero(levels_.size())) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const std::uint64_t run = packing_.run_codes();
    const std::uint64_t lead = first % run;
    const Scratch<std::uint16_t> codes(workspace, round_up(lead + out.size(), run));
    const Scratch<std::byte> bytes(workspace, codes.span().size() / run * packing_.run_bytes());
    bytes_.read({first / run * packing_.run_bytes(), bytes.span().size()}, bytes.span(), workspace);
    packing_.unpack(bytes.data(), codes.span());
    std::ranges::transform(codes.span().subspan(lead, out.size()), out.begin(),
                           [&](std::uint16_t code) { return levels_[code]; });
  }

  std::vector<Tensor> inputs() const override { return {bytes_}; }

 private:
  Tensor bytes_;
  std::vector<float> levels_;
  BitPacking packing_;
};

}  // namespace

BitPacking::BitPacking(unsigned bits) : bits_(bits) {
  const unsigned word = bits > 8 ? 16 : 8;
  run_codes_ = word / std::gcd(word, bits);
  const unsigned words = run_codes_ * bits / word;
  const auto listed = leftover_codes().find(bits);
  const bool is_listed = listed != leftover_codes().end();
  const unsigned whole = is_listed ? run_codes_ - listed->second.size() : words;
  for (unsigned code = 0; code < whole; ++code) add_fields(code, 0, code * word, bits);
  if (!is_listed) {
    for (unsigned k = 0; k < words; ++k) {
      add_fields(words, k * (word - bits), (words - 1 - k) * word + bits, word - bits);
    }
    return;
  }
  for (unsigned code = whole; code < run_codes_; ++code) {
    unsigned shift = 0;
    for (const auto& [first_bit, count] : listed->second[code - whole]) {
      add_fields(code, shift, first_bit, count);
      shift += count;
    }
  }
}

void BitPacking::add_fields(unsigned code, unsigned code_shift, unsigned first_bit,
                            unsigned count) {
  for (unsigned done = 0; done < count;) {
    const unsigned bit = first_bit + done;
    const unsigned width = std::min(count - done, 8 - bit % 8);
    fields_.push_back({code, code_shift + done, bit / 8, bit % 8, (1U << width) - 1});
    done += width;
  }
}

void BitPacking::unpack(const std::byte* bytes, std::span<std::uint16_t> codes) const {
  std::ranges::fill(codes, 0);
  const std::uint64_t stride = run_bytes();
  for (const Field field : fields_) {
    for (std::size_t i = field.code, k = field.byte; i < codes.size();
         i += run_codes_, k += stride) {
      codes[i] |= (std::to_integer<unsigned>(bytes[k]) >> field.byte_shift & field.mask)
                  << field.code_shift;
    }
  }
}

void BitPacking::pack(std::span<const std::uint16_t> codes, std::byte* bytes) const {
  const std::uint64_t stride = run_bytes();
  for (const Field field : fields_) {
    for (std::size_t i = field.code, k = field.byte; i < codes.size();
         i += run_codes_, k += stride) {
      bytes[k] |=
          static_cast<std::byte>((codes[i] >> field.code_shift & field.mask) << field.byte_shift);
    }
  }
}

Tensor numbers_of(const Codes& codes, Shape shape) {
  if (codes.levels.empty()) return codes.stored.reshaped(std::move(shape));
  return {DType::F32, std::move(shape), std::make_shared<Unpacked>(codes)};
}

}  // namespace weightcast::encodings
