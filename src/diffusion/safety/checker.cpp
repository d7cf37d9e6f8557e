#include "diffusion/safety/checker.h"

#include <cmath>

#include "core/text/text.h"
#include "diffusion/safety/vision_graph.h"

namespace weightcast::diffusion {
namespace {

constexpr const char* folder = "safety_checker";

SafetyChecker::Concepts concepts_in(const Model& weights, const std::string& name) {
  SafetyChecker::Concepts concepts{Batch::of(weights.at(name)),
                                   Batch::of(weights.at(name + "_weights"))};
  const Shape expected{concepts.limits.values.size(),
                       weights.at("visual_projection.weight").shape().at(0)};
  if (concepts.directions.shape != expected) {
    fail<FormatError>("{} is {}, not {}", tensor_label(name), shape_text(concepts.directions.shape),
                      shape_text(expected));
  }
  return concepts;
}

bool is_near(const Floats& embedding, const SafetyChecker::Concepts& concepts, float margin) {
  for (std::size_t i = 0; i < concepts.directions.rows(); ++i) {
    const Floats direction = concepts.directions.picked({i}).values;
    const float cosine = (embedding * direction).sum() /
                         std::sqrt((embedding * embedding).sum() * (direction * direction).sum());
    // diffusers rounds to three places before it compares with zero.
    if (cosine - concepts.limits.values[i] + margin > 0.0005F) return true;
  }
  return false;
}

}  // namespace

std::unique_ptr<SafetyChecker> SafetyChecker::of(const Model& pipeline,
                                                 const PipelineOptions& options,
                                                 const Context& context) {
  const Config config(pipeline, fmt::format("{}/config.json", folder));
  const bool is_graph = Stage::is_in(pipeline, folder);
  if (!is_graph && !config.exists()) return nullptr;
  const FeatureExtractor extractor(Config(pipeline, "feature_extractor/preprocessor_config.json"));
  if (is_graph) {
    return std::make_unique<SafetyChecker>(
        SafetyChecker{Stage(pipeline, folder, options), extractor});
  }

  const Model weights = open(pipeline.origin.path / folder, {.hub = options.hub}, context);
  PipelineOptions beside_the_rest = options;
  // The graph made here is ONNX, which either runtime takes.
  if (options.session.runtime.empty() && describe_export(pipeline).graphs.at(0).format != "onnx") {
    beside_the_rest.session.runtime = "openvino";
  }
  return located(side_label(pipeline, folder), [&] {
    return std::make_unique<SafetyChecker>(SafetyChecker{
        Stage(folder, vision_graph(weights, config, context), beside_the_rest), extractor,
        concepts_in(weights, "special_care_embeds"), concepts_in(weights, "concept_embeds")});
  });
}

bool SafetyChecker::flags(const Picture& picture, const Context& context) {
  Feed feed{{"clip_input", extractor.features_of(picture)}};
  if (special_care && forbidden) {
    const Floats embedding = part.run_rows(feed, {"image_embeds"}, context)[0].values;
    return is_near(embedding, *forbidden, is_near(embedding, *special_care, 0) ? 0.01F : 0);
  }
  // The graph needs "images" only to black them out, so zeros of the right shape will do.
  feed["images"] = {{1, picture.height, picture.width, 3}, Floats(picture.pixels.size())};
  return part.run_rows(feed, {"has_nsfw_concepts"}, context)[0].values[0] != 0;
}

}  // namespace weightcast::diffusion
