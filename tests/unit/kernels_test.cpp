// Every instruction set that this processor has must give the plain twin's bytes.

#include "kernels/kernels.h"

#include <bit>
#include <cmath>

#include "awkward_weights.h"
#include "helpers.h"

namespace weightcast::test_support {
namespace {

using kernels::available_kernels;
using kernels::KernelSet;

const KernelSet& plain() { return available_kernels().back(); }

std::vector<DType> types_with_encoders(Kind kind) {
  std::vector<DType> types;
  for (const auto& [dtype, codec] : plain().codecs) {
    if (codec.encode != nullptr && info(dtype).kind == kind) types.push_back(dtype);
  }
  return types;
}

/// Encodes at an odd address, between guard bytes that the result includes.
std::vector<std::byte> encoded(const KernelSet& set, DType dtype, std::span<const float> values) {
  std::vector<std::byte> bytes(byte_size(dtype, values.size()) + 2, std::byte{0xAB});
  set.codec(dtype).encode(values.data(), &bytes[1], values.size());
  return bytes;
}

std::vector<std::uint32_t> decoded_bits(const KernelSet& set, DType dtype, const std::byte* in,
                                        std::size_t count) {
  std::vector<float> values(count + 1, 7);
  set.codec(dtype).decode(in, values.data(), count);
  std::vector<std::uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(),
                         [](float value) { return std::bit_cast<std::uint32_t>(value); });
  return bits;
}

TEST(Kernels, ThereIsVectorCodeToTest) {
  EXPECT_EQ(plain().name, "plain");
  EXPECT_GT(available_kernels().size(), 1U);
  EXPECT_EQ(types_with_encoders(Kind::quantized).size(), 12U);
}

TEST(Kernels, QuantizersMatchTheirTwins) {
  for (const DType dtype : types_with_encoders(Kind::quantized)) {
    int number = 0;
    for (const std::vector<float>& values :
         awkward_weights(static_cast<float>(info(dtype).largest))) {
      const auto expected = encoded(plain(), dtype, values);
      const auto restored = decoded_bits(plain(), dtype, &expected[1], values.size());
      for (const KernelSet& set : available_kernels()) {
        SCOPED_TRACE(std::string(name_of(dtype)) + " on " + set.name + ", case " +
                     std::to_string(number));
        EXPECT_TRUE(encoded(set, dtype, values) == expected);
        EXPECT_TRUE(decoded_bits(set, dtype, &expected[1], values.size()) == restored);
      }
      for (const std::uint32_t bits : restored) {
        ASSERT_TRUE(std::isfinite(std::bit_cast<float>(bits))) << name_of(dtype);
      }
      ++number;
    }
  }
}

TEST(Kernels, SearchesMatchTheirTwinsAtEveryEffort) {
  constexpr std::size_t count = 5 * 256;
  std::vector<float> importance = gaussian(count, 3);
  for (float& each : importance) {
    each = std::clamp(std::exp(6 * each - 8), kernels::least_importance, 1.0F);
  }
  using enum kernels::Level;
  const std::vector<std::pair<kernels::Level, const float*>> modes{
      {weighted, importance.data()}, {thorough, nullptr}, {thorough, importance.data()}};
  for (const DType dtype : types_with_encoders(Kind::quantized)) {
    int number = 0;
    for (const std::vector<float>& values :
         awkward_weights(static_cast<float>(info(dtype).largest))) {
      for (const auto& mode : modes) {
        const auto searched = [&](const KernelSet& set) {
          std::vector<std::byte> bytes(byte_size(dtype, count) + 2, std::byte{0xAB});
          set.codec(dtype).search(&values[values.size() - count], mode.second,
                                  kernels::effort_for(dtype, mode.first), &bytes[1], count);
          return bytes;
        };
        const auto expected = searched(plain());
        for (const KernelSet& set : available_kernels().first(available_kernels().size() - 1)) {
          EXPECT_TRUE(searched(set) == expected)
              << name_of(dtype) << " on " << set.name << ", case " << number;
        }
        for (const std::uint32_t bits : decoded_bits(plain(), dtype, &expected[1], count)) {
          ASSERT_TRUE(std::isfinite(std::bit_cast<float>(bits))) << name_of(dtype);
        }
      }
      ++number;
    }
  }
}

TEST(Kernels, CastsMatchTheirTwinsAroundEveryRoundingBoundary) {
  std::vector<float> values;
  for (std::uint32_t top = 0; top < (1U << 20); ++top) {
    for (const std::uint32_t low : {0U, 1U, 0xFFFU}) {
      values.push_back(std::bit_cast<float>((top << 12) | low));
    }
  }
  values.push_back(1);
  for (const DType dtype : types_with_encoders(Kind::floating)) {
    const auto expected = encoded(plain(), dtype, values);
    for (const KernelSet& set : available_kernels()) {
      EXPECT_TRUE(encoded(set, dtype, values) == expected) << name_of(dtype) << " on " << set.name;
    }
  }
}

TEST(Kernels, EveryCodeWidensAsItsTwinDoes) {
  std::vector<std::uint16_t> codes(65536 + 3);
  std::iota(codes.begin(), codes.end(), 0);
  const std::byte* bytes = std::as_bytes(std::span(codes)).data();
  for (const DTypeInfo& type : dtypes()) {
    if (type.kind != Kind::floating || type.block_bytes > 2) continue;
    for (const KernelSet& set : available_kernels()) {
      EXPECT_TRUE(decoded_bits(set, type.dtype, bytes, codes.size()) ==
                  decoded_bits(plain(), type.dtype, bytes, codes.size()))
          << type.name << " on " << set.name;
    }
  }
}

TEST(Kernels, AnyBlocksDecodeAsTheirTwinsDo) {
  constexpr std::size_t count = 37 * 256 + 128;
  std::mt19937 random(5);
  std::vector<std::byte> bytes(2 * count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  // Which NaN comes of two is up to the processor.
  const auto values = [&](const KernelSet& set, const DTypeInfo& type) {
    auto bits = decoded_bits(set, type.dtype, &bytes[1], count - count % type.block_elements);
    std::ranges::replace_if(
        bits, [](std::uint32_t each) { return std::isnan(std::bit_cast<float>(each)); }, 1U);
    return bits;
  };
  for (const DTypeInfo& type : dtypes()) {
    if (type.kind != Kind::quantized || plain().codec(type.dtype).decode == nullptr) continue;
    for (const KernelSet& set : available_kernels()) {
      EXPECT_TRUE(values(set, type) == values(plain(), type)) << type.name << " on " << set.name;
    }
  }
}

TEST(Kernels, MeasurementsMatchTheirTwins) {
  std::vector<float> a = gaussian(2048, 1);
  std::vector<float> b = gaussian(2048, 2);
  a[2046] = -9;
  for (const KernelSet& set : available_kernels()) {
    EXPECT_EQ(set.peak(a.data(), 2047), 9);
    const Loss loss = set.compare(a.data(), b.data(), a.size());
    const Loss expected = plain().compare(a.data(), b.data(), a.size());
    EXPECT_EQ(loss.squared_signal, expected.squared_signal) << set.name;
    EXPECT_EQ(loss.squared_error, expected.squared_error) << set.name;
    EXPECT_EQ(loss.max_error, expected.max_error) << set.name;
  }
}

TEST(Kernels, LowRankUpdatesMatchTheirTwinAndStayInTheirRectangle) {
  constexpr std::size_t rows = 7;
  constexpr std::size_t rank = 5;
  constexpr std::size_t columns = 64 + 16 + 3;
  constexpr std::size_t stride = columns + 2;
  const std::vector<float> left = gaussian(rows * rank, 1);
  const std::vector<float> right = gaussian(rank * stride, 2);
  const std::vector<float> before = gaussian((rows + 1) * stride, 3);
  const auto updated = [&](const KernelSet& set) {
    std::vector<float> out = before;
    set.add_product(
        {left.data(), rank, right.data(), stride, out.data(), stride, rows, rank, columns, 0.3F});
    return out;
  };
  const std::vector<float> expected = updated(plain());
  for (std::size_t i = 0; i < before.size(); ++i) {
    EXPECT_EQ(expected[i] != before[i], i < rows * stride && i % stride < columns) << i;
  }
  for (const KernelSet& set : available_kernels()) EXPECT_EQ(updated(set), expected) << set.name;
}

TEST(Kernels, NonFiniteValuesAreCountedAndLeftOutOfTheSums) {
  std::vector<float> a(32, 1);
  std::vector<float> b(32, 1);
  a[0] = b[0] = NAN;
  a[1] = b[1] = INFINITY;
  a[2] = NAN;
  b[3] = -INFINITY;
  b[4] = 4;
  for (const KernelSet& set : available_kernels()) {
    EXPECT_TRUE(std::isnan(set.peak(a.data(), a.size())));
    const Loss loss = set.compare(a.data(), b.data(), a.size());
    EXPECT_EQ(loss.non_finite_mismatches, 2U);
    EXPECT_EQ(loss.squared_signal, 28);
    EXPECT_EQ(loss.squared_error, 9);
  }
}

}  // namespace
}  // namespace weightcast::test_support
