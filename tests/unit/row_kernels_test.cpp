// The kernels of ComfyUI's formats: the same bytes on every instruction set, and the right ones.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "awkward_weights.h"
#include "kernels/rows/rows.h"

namespace weightcast::kernels {
namespace {

using enum RowKind;
using Weights = std::vector<float>;

constexpr std::array lopsided_codebook{-2.0F, -0.5F, 0.0F, 0.1F, 0.2F, 0.4F, 0.7F, 1.0F};

const std::map<std::string, RowFormat> row_formats{
    {"int8", {int8, 301}},
    {"int8_convrot", {int8, 1024, 256}},
    {"int8 rotated by 4", {int8, 12, 4}},
    {"w4a4", {int4, 1024, 64}},
    {"w3a8", {grouped, 320, 64, 3, 16, usual_codebook_of_8}},
    {"w3a8 with its own codebook", {grouped, 64, 16, 3, 32, lopsided_codebook}},
    {"w4a8", {grouped, 1024, 256, 4, 16, usual_codebook_of_16}},
    {"w4a8 without a codebook", {grouped, 48, 16, 4}},
    {"w4a8 in groups of 4", {grouped, 48, 16, 4, 4, usual_codebook_of_16}},
    {"w5a8", {grouped, 1024, 1024, 5}},
    {"w6a8", {grouped, 1024, 256, 6}},
    {"w6a8 in groups of 32", {grouped, 576, 64, 6, 32}},
    {"w6a8 in groups of 48", {grouped, 96, 16, 6, 48}},
    {"nvfp4", {nvfp4, 272}},
    {"mxfp8", {mxfp8, 544}}};

Weights gaussian_weights(std::size_t count, float deviation = 1, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  Weights weights(count);
  for (float& weight : weights) weight = normal(random);
  return weights;
}

bool same_floats(const Weights& a, const Weights& b) {
  return std::ranges::equal(a, b, [](float x, float y) {
    return std::bit_cast<std::uint32_t>(x) == std::bit_cast<std::uint32_t>(y) ||
           (std::isnan(x) && std::isnan(y));
  });
}

/// The codes and scales of some rows, with the codes at an odd address between guard bytes.
struct EncodedBand {
  RowFormat format;
  std::size_t rows;
  Weights scales = Weights(rows * (1 + format.blocks_per_row()), 1);
  std::vector<std::byte> bytes = std::vector(rows * format.bytes_per_row() + 2, std::byte{0xAB});
  std::optional<Loss> loss{};

  RowScales both() { return {scales.data(), scales.data() + rows}; }
  std::byte* codes() { return &bytes[1]; }
  Weights decoded(const KernelSet& set = active_kernels()) {
    Weights weights(rows * format.columns);
    RowCodec(format, set).decode(codes(), both(), weights);
    return weights;
  }
};

EncodedBand encoded_band(RowFormat format, const Weights& weights,
                         const float* importance = nullptr,
                         const KernelSet& set = active_kernels()) {
  if (format.kind == nvfp4) {
    format.tensor_scale = nvfp4_tensor_scale(set.peak(weights.data(), weights.size()));
  }
  EncodedBand band{format, weights.size() / format.columns};
  band.loss = RowCodec(format, set).encode(weights, importance, band.both(), band.codes());
  return band;
}

Weights column_importance(std::size_t columns) {
  Weights importance(columns);
  for (std::size_t i = 0; i < columns; ++i) importance[i] = i % 5 == 0 ? 1 : 0.01F;
  return importance;
}

TEST(RowKernels, RotationIsTheKroneckerPowerOfItsFactor) {
  for (const std::size_t size : {1, 4, 16, 64, 256, 1024}) {
    const Weights values = gaussian_weights(3 * size);
    Weights expected(values.size());
    available_kernels().back().rotate(values.data(), expected.data(), values.size(), size);
    for (std::size_t i = 0; i < values.size(); i += 7) {
      double sum = 0;
      for (std::size_t j = 0; j < size; ++j) {
        double entry = 1;
        for (std::size_t at = 1; at < size; at *= 4) {
          entry *= i / at % 4 + j / at % 4 == 3 ? -0.5 : 0.5;
        }
        sum += entry * values[i / size * size + j];
      }
      ASSERT_NEAR(expected[i], sum, 1e-5) << size;
    }
    for (const KernelSet& set : available_kernels()) {
      Weights in_place = values;
      set.rotate(in_place.data(), in_place.data(), in_place.size(), size);
      EXPECT_TRUE(same_floats(in_place, expected)) << size << " on " << set.name;
    }
  }
}

TEST(RowKernels, EncodersMatchTheirTwins) {
  for (const auto& [name, format] : row_formats) {
    const Weights importance = column_importance(format.columns);
    int number = 0;
    for (Weights weights : test_support::awkward_weights(largest_row_weight / 32)) {
      weights.resize(weights.size() / format.columns * format.columns);
      const float* given = number++ % 2 == 0 ? nullptr : importance.data();
      EncodedBand expected = encoded_band(format, weights, given, available_kernels().back());
      const Weights restored = expected.decoded();
      const Loss loss = active_kernels().compare(weights.data(), restored.data(), weights.size());
      ASSERT_EQ(loss.non_finite_mismatches, 0U) << name << ", case " << number;
      for (const KernelSet& set : available_kernels()) {
        SCOPED_TRACE(name + " on " + set.name + ", case " + std::to_string(number));
        const EncodedBand band = encoded_band(format, weights, given, set);
        EXPECT_TRUE(band.bytes == expected.bytes);
        EXPECT_TRUE(same_floats(band.scales, expected.scales));
        const Loss reported = band.loss.value_or(Loss{.max_error = -1});
        EXPECT_EQ(reported.max_error, loss.max_error);
        EXPECT_NEAR(reported.squared_error, loss.squared_error, loss.squared_error * 1e-9);
      }
      EXPECT_EQ(expected.bytes.front(), std::byte{0xAB});
      EXPECT_EQ(expected.bytes.back(), std::byte{0xAB});
    }
  }
}

TEST(RowKernels, DecodersMatchTheirTwinsOnAnyBytes) {
  std::mt19937 random(3);
  for (const auto& [name, format] : row_formats) {
    EncodedBand band{format, 40};
    for (std::byte& byte : band.bytes) byte = static_cast<std::byte>(random());
    for (float& scale : band.scales) scale = widen<e4m3>(static_cast<std::uint8_t>(random()));
    const Weights expected = band.decoded(available_kernels().back());
    for (const KernelSet& set : available_kernels()) {
      EXPECT_TRUE(same_floats(band.decoded(set), expected)) << name << " on " << set.name;
    }
  }
}

TEST(RowKernels, PlanesLieEndToEndWithEarlierColumnsLow) {
  const auto weight_at = [](const RowFormat& format, std::size_t byte, int bits,
                            std::size_t column) {
    EncodedBand band{format, 1};
    std::ranges::fill(band.bytes, std::byte{0});
    band.codes()[byte] = static_cast<std::byte>(bits);
    return band.decoded()[column];
  };
  EXPECT_EQ(weight_at({int4, 64}, 1, 0x9F, 3), -7);
  EXPECT_EQ(weight_at({grouped, 64, 1, 3, 16, lopsided_codebook}, 17, 0x02, 9), 0);
  EXPECT_EQ(weight_at({grouped, 64, 1, 4}, 1, 0xA0, 3), 2);
  EXPECT_EQ(weight_at({grouped, 64, 1, 5}, 33, 0x04, 10), 0);
  EXPECT_EQ(weight_at({grouped, 64, 1, 6}, 33, 0x0C, 5), 16);
  EXPECT_EQ(weight_at({nvfp4, 64}, 1, 0xF1, 2), -6);
  EXPECT_EQ(weight_at({.kind = nvfp4, .columns = 64, .high_nibble_first = false}, 1, 0xF1, 2),
            0.5F);
}

TEST(RowKernels, NibblesPickTheirEntries) {
  const Weights table = gaussian_weights(16);
  std::vector<std::byte> bytes(301);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i);
  for (const KernelSet& set : available_kernels()) {
    for (const bool high_first : {false, true}) {
      Weights found(2 * bytes.size());
      set.look_up_nibbles(bytes.data(), table.data(), high_first, found.data(), found.size());
      for (std::size_t i = 0; i < bytes.size(); ++i) {
        ASSERT_EQ(found[2 * i + (high_first ? 1 : 0)], table[i % 16]) << set.name;
        ASSERT_EQ(found[2 * i + (high_first ? 0 : 1)], table[i / 16 % 16]) << set.name;
      }
    }
  }
}

TEST(RowKernels, SearchesBeatTheLargestMagnitude) {
  // comfy-kitchen has about 0.79%, 14%, 14.9%, 7.30%, 4.04%, 2.06%, 9.51% and 2.66%.
  const std::map<std::string, double> ceilings{
      {"int8_convrot", 0.00785}, {"w4a4", 0.115},  {"w3a8", 0.148},  {"w4a8", 0.072},
      {"w5a8", 0.0402},          {"w6a8", 0.0203}, {"nvfp4", 0.082}, {"mxfp8", 0.0267}};
  for (const auto& [name, ceiling] : ceilings) {
    const RowFormat& format = row_formats.at(name);
    const EncodedBand band = encoded_band(format, gaussian_weights(400 * format.columns));
    EXPECT_THAT(band.loss.value_or(Loss{}).relative_error(),
                testing::AllOf(testing::Gt(0.9 * ceiling), testing::Lt(ceiling)))
        << name;
  }
}

TEST(RowKernels, FlatRowsGetALevelAtTheirMean) {
  // Rounding every weight to the mean would leave an error of 1%.
  for (const char* name : {"w4a8", "w6a8"}) {
    const RowFormat& format = row_formats.at(name);
    Weights weights = gaussian_weights(8 * format.columns, 0.02F);
    for (float& weight : weights) weight += 2;
    EXPECT_LT(encoded_band(format, weights).loss.value_or(Loss{1, 1}).relative_error(), 0.0102)
        << name;
  }
}

TEST(RowKernels, ChoosingAndRoundingApartIsEncoding) {
  for (const auto& [name, format] : row_formats) {
    const Weights weights = gaussian_weights(3 * format.columns);
    const EncodedBand expected = encoded_band(format, weights);
    EncodedBand band{expected.format, 3};
    RowCodec codec(band.format);
    ASSERT_TRUE(codec.choose_scales(weights, nullptr, band.both()));
    codec.round(weights, band.both(), band.codes());
    EXPECT_TRUE(band.bytes == expected.bytes && band.scales == expected.scales) << name;
  }
}

TEST(RowKernels, ImportanceLowersTheWeightedError) {
  for (const char* name : {"int8", "nvfp4"}) {
    const RowFormat& format = row_formats.at(name);
    const Weights weights = gaussian_weights(100 * format.columns);
    const Weights importance = column_importance(format.columns);
    const auto weighted_error = [&](const float* given) {
      const Weights restored = encoded_band(format, weights, given).decoded();
      double sum = 0;
      for (std::size_t i = 0; i < weights.size(); ++i) {
        sum += importance[i % format.columns] * std::pow(restored[i] - weights[i], 2);
      }
      return sum;
    };
    EXPECT_LT(weighted_error(importance.data()), 0.995 * weighted_error(nullptr)) << name;
  }
}

TEST(RowKernels, ZerosStayZerosUnderPositiveScales) {
  for (const auto& [name, format] : row_formats) {
    const Weights zeros(format.columns);
    EncodedBand band = encoded_band(format, zeros);
    EXPECT_EQ(band.decoded(), zeros) << name;
    EXPECT_TRUE(std::ranges::all_of(band.scales, [](float each) { return std::isnormal(each); }));
  }
}

TEST(RowKernels, WhatNoScaleCanHoldIsRefused) {
  using Limits = std::numeric_limits<float>;
  for (const auto& [name, format] : row_formats) {
    for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), Limits::max()}) {
      Weights weights = gaussian_weights(2 * format.columns);
      weights.back() = bad;
      for (const KernelSet& set : available_kernels()) {
        EXPECT_FALSE(encoded_band(format, weights, nullptr, set).loss)
            << name << " on " << set.name;
      }
    }
  }
}

TEST(RowKernels, SmallChangesSurviveOnAverage) {
  for (const auto& [name, format] : row_formats) {
    EncodedBand band =
        encoded_band(format, gaussian_weights(100'000 / format.columns * format.columns));
    const Weights before = band.decoded();
    const std::vector<std::byte> untouched = band.bytes;
    RowCodec codec(band.format);
    codec.add_unbiased(0, Weights(before.size()), band.both(), band.codes());
    EXPECT_TRUE(band.bytes == untouched) << name;

    // Rounding to nearest would erase nearly all of this.
    const auto deviation = static_cast<float>(band.loss.value_or(Loss{}).relative_error() / 3);
    const Weights changes = gaussian_weights(before.size(), deviation, 2);
    codec.add_unbiased(0, changes, band.both(), band.codes());
    const Weights after = band.decoded();
    double kept = 0;
    double meant = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
      kept += static_cast<double>(after[i] - before[i]) * changes[i];
      meant += static_cast<double>(changes[i]) * changes[i];
    }
    EXPECT_NEAR(kept / meant, 1, 0.05) << name;
  }
}

}  // namespace
}  // namespace weightcast::kernels
