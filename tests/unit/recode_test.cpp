#include <cmath>

#include "helpers.h"

namespace weightcast::test_support {
namespace {

using ::testing::ElementsAre;

std::vector<float> cast(const std::vector<float>& values, DType dtype,
                        std::optional<Clamp> clamp = {}) {
  return to_floats(recode(tensor_of(DType::F32, {values.size()}, values), dtype, clamp));
}

TEST(Recode, RoundsTiesToEven) {
  EXPECT_THAT(cast({2049, 2051, 0x1p-25F, 0x1.8p-24F}, DType::F16),
              ElementsAre(2048, 2052, 0, 0x1p-23F));
  EXPECT_THAT(cast({257, 259}, DType::BF16), ElementsAre(256, 260));
  EXPECT_THAT(cast({17, 19, 464}, DType::F8_E4M3), ElementsAre(16, 20, 448));
  EXPECT_THAT(cast({9, 11}, DType::F8_E5M2), ElementsAre(8, 12));
}

TEST(Recode, RoundsDoublesOnce) {
  // By way of the nearest F32, each of these would become a tie and then round the wrong way.
  const auto from_double = [](double value, DType dtype) {
    return to_floats(recode(tensor_of<double>(DType::F64, {1}, {value}), dtype))[0];
  };
  EXPECT_EQ(from_double(2049 + 1e-9, DType::F16), 2050);
  EXPECT_EQ(from_double(-2051 + 1e-9, DType::F16), -2050);
  EXPECT_EQ(from_double(257 + 1e-9, DType::BF16), 258);
  EXPECT_EQ(from_double(17 + 1e-9, DType::F8_E4M3), 18);
  EXPECT_EQ(from_double(65520 - 1e-9, DType::F16), 65504);
  EXPECT_THAT([&] { from_double(1e39, DType::F32); }, FailsWith<ValueError>("overflow"));
  EXPECT_THAT([&] { from_double(1e300, DType::BF16); }, FailsWith<ValueError>("overflow"));
}

TEST(Recode, ReportsOverflowButKeepsInfinitiesAndNaN) {
  EXPECT_THAT([] { cast({0, 65520}, DType::F16); }, FailsWith<ValueError>("element 1 is 65520"));
  EXPECT_THAT([] { cast({465}, DType::F8_E4M3); }, FailsWith<ValueError>("ends at 448"));
  EXPECT_THAT([] { cast({INFINITY}, DType::F8_E4M3); }, FailsWith<ValueError>("overflow"));
  EXPECT_THAT(cast({65519, -INFINITY, NAN}, DType::F16),
              ElementsAre(65504, -INFINITY, ::testing::IsNan()));
}

TEST(Recode, ClampsOnRequest) {
  EXPECT_THAT(cast({1e9, -INFINITY, 3}, DType::F16, Clamp{}), ElementsAre(65504, -65504, 3));
  EXPECT_THAT(cast({40000, NAN}, DType::F16, Clamp{32768}), ElementsAre(32768, ::testing::IsNan()));
  EXPECT_THAT(cast({1e9}, DType::F8_E4M3, Clamp{32768}), ElementsAre(448));
}

TEST(Recode, QuantizersRefuseWhatTheirScalesCannotReach) {
  for (const DTypeInfo& type : dtypes()) {
    if (type.kind != Kind::quantized || type.largest == 0) continue;
    SCOPED_TRACE(type.name);
    for (const float sign : {1.0F, -1.0F}) {
      std::vector<float> values(256);
      values[5] = sign * static_cast<float>(type.largest);
      const float reached = cast(values, type.dtype)[5];
      EXPECT_NEAR(reached / values[5], 1, 0.01);
      values[5] *= 2;
      EXPECT_THAT([&] { cast(values, type.dtype); }, FailsWith<ValueError>("overflow: element 5"));
      EXPECT_EQ(cast(values, type.dtype, Clamp{})[5], reached);
      values[5] = NAN;
      EXPECT_THAT([&] { cast(values, type.dtype, Clamp{}); },
                  FailsWith<ValueError>("element 5 is NaN"));
    }
  }
}

TEST(Recode, NeverTouchesIntegers) {
  EXPECT_THAT([] { recode(tensor_of<std::int32_t>(DType::I32, {1}, {1}), DType::F32); },
              FailsWith<UsageError>("never cast"));
}

}  // namespace
}  // namespace weightcast::test_support
