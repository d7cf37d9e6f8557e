#include "quantize/type_choice.h"

#include <map>

#include "core/derived_tensors.h"
#include "helpers.h"

namespace weightcast::test_support {
namespace {

using Outcomes = std::map<std::string, std::string>;

/// Each tensor's type and the reason for it. The tensors cannot be read, as the choice must not.
Outcomes outcomes_of(const std::map<std::string, Shape>& shapes, const ConvertOptions& options,
                     const TypeLimits& limits = {}) {
  Model model;
  for (const auto& [name, shape] : shapes) model.add(name, unreadable(DType::BF16, shape, "read"));
  Notes notes;
  const std::vector<TypeChoice> choices = choose_types(model, options, limits, notes, {});
  Outcomes outcomes;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const TypeChoice& choice = choices[i];
    std::string& outcome = outcomes[model.tensors()[i].name];
    outcome = choice.dtype ? name_of(*choice.dtype) : "kept";
    if (choice.scheme != nullptr) outcome = choice.scheme->name;
    if (!choice.reason.empty()) outcome += ": " + choice.reason;
  }
  return outcomes;
}

ConvertOptions asking_for(std::string type, std::vector<Rule> rules = {}) {
  ConvertOptions options;
  options.type = std::move(type);
  options.rules = std::move(rules);
  return options;
}

TEST(TypeChoice, RowsThatFillNoBlocksGoDownTheLadder) {
  EXPECT_EQ(outcomes_of({{"a.weight", {64, 256}}, {"b.weight", {64, 96}}, {"c.weight", {64, 50}}},
                        asking_for("q4_k")),
            (Outcomes{{"a.weight", "Q4_K"},
                      {"b.weight", "Q5_0: rows of 96 do not fit Q4_K"},
                      {"c.weight", "F16: rows of 50 do not fit Q4_K"}}));
}

TEST(TypeChoice, AMixWidensTheWeightsThatSufferMost) {
  EXPECT_EQ(outcomes_of({{"attn.to_q.weight", {64, 256}}, {"attn.to_v.weight", {64, 256}}},
                        asking_for("q4_k_m")),
            (Outcomes{{"attn.to_q.weight", "Q4_K"}, {"attn.to_v.weight", "Q6_K: mix"}}));
}

TEST(TypeChoice, ARuleOverridesOnlySomeExemptions) {
  const std::map<std::string, Shape> shapes{
      {"conv.weight", {64, 32, 1, 32}}, {"conv.bias", {2048}}, {"tiny.weight", {32, 32}}};
  EXPECT_EQ(outcomes_of(shapes, asking_for("q8_0")), (Outcomes{{"conv.weight", "F16: convolution"},
                                                               {"conv.bias", "F32: 1-D"},
                                                               {"tiny.weight", "F32: small"}}));
  EXPECT_EQ(outcomes_of(shapes, asking_for("q8_0", {{".", "q4_0"}})),
            (Outcomes{{"conv.weight", "Q4_0: rule '.'"},
                      {"conv.bias", "F32: 1-D"},
                      {"tiny.weight", "F32: small"}}));
}

TEST(TypeChoice, ASchemeLeavesAllButLinearWeightsAsTheyAre) {
  EXPECT_EQ(outcomes_of({{"fc.weight", {64, 50}}, {"fc.bias", {64}}, {"c.weight", {64, 8, 3, 3}}},
                        asking_for("fp8_scaled")),
            (Outcomes{{"fc.weight", "FP8_SCALED"},
                      {"fc.bias", "kept: 1-D"},
                      {"c.weight", "kept: convolution"}}));
}

TEST(TypeChoice, AFormatMayKeepVectorsInF32ThroughACast) {
  EXPECT_EQ(outcomes_of({{"fc.weight", {8, 8}}, {"fc.bias", {8}}}, asking_for("f16"),
                        {.f32_parameters = true}),
            (Outcomes{{"fc.weight", "F16"}, {"fc.bias", "F32: 1-D"}}));
}

}  // namespace
}  // namespace weightcast::test_support
