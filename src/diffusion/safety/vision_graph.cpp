#include "diffusion/safety/vision_graph.h"

#include <cmath>

#include "core/text/text.h"
#include "diffusion/safety/onnx_builder.h"
#include "io/relay.h"

namespace weightcast::diffusion {
namespace {

using Name = std::string;

class VisionModel {
 public:
  VisionModel(const Model& weights, Config config) : weights_(weights), config_(std::move(config)) {
    // transformers 5 has "vision_model." once in its names, and earlier versions twice.
    if (weights.find(root_ + "embeddings.class_embedding") == nullptr) root_ = "vision_model.";
    config_.values = Json(config_["vision_config"]);
    if (config_.get<std::string>("hidden_act", "quick_gelu") != "quick_gelu") {
      config_.refuse("hidden_act", "is not supported");
    }
  }

  LoadedGraph build() {
    const Shape& table = weights_.at(root_ + "embeddings.position_embedding.weight").shape();
    const Shape& kernel = weights_.at(root_ + "embeddings.patch_embedding.weight").shape();
    if (table.size() != 2 || kernel.size() != 4) fail<FormatError>("it is not CLIP's vision model");
    tokens_ = static_cast<std::int64_t>(table[0]);
    width_ = static_cast<std::int64_t>(table[1]);
    const std::size_t side = config_.count("image_size", 224);
    graph_.input("clip_input", {1, 3, side, side});

    Name x = norm(embedded(static_cast<std::int64_t>(kernel[2])), "pre_layrnorm");
    for (std::size_t i = 0; i < config_.count("num_hidden_layers", 12); ++i) {
      x = block(x, fmt::format("encoder.layers.{}.", i));
    }
    x = norm(graph_.node("Gather", {x, graph_.integers({0})}), "post_layernorm");
    const Tensor& projection = weights_.at("visual_projection.weight");
    x = graph_.node("Gemm", {x, graph_.floats(projection)}, {{"transB", 1}});
    graph_.output("image_embeds", x, {1, projection.shape().at(0)});
    return graph_.finish(weights_.origin.path);
  }

 private:
  Name weight(const Name& name) { return graph_.floats(weights_.at(root_ + name)); }

  Name reshaped(const Name& x, const OnnxBuilder::Integers& shape) {
    return graph_.node("Reshape", {x, graph_.integers(shape)});
  }

  Name turned(const Name& x, const OnnxBuilder::Integers& order) {
    return graph_.node("Transpose", {x}, {{"perm", order}});
  }

  Name linear(const Name& x, const Name& layer) {
    return graph_.node("Gemm", {x, weight(layer + ".weight"), weight(layer + ".bias")},
                       {{"transB", 1}});
  }

  Name norm(const Name& x, const Name& layer) {
    return graph_.node("LayerNormalization",
                       {x, weight(layer + ".weight"), weight(layer + ".bias")},
                       {{"epsilon", config_.get("layer_norm_eps", 1e-5F)}});
  }

  Name embedded(std::int64_t patch) {
    const Name patches =
        graph_.node("Conv", {"clip_input", weight("embeddings.patch_embedding.weight")},
                    {{"strides", OnnxBuilder::Integers{patch, patch}}});
    const Name tokens = graph_.node("Concat",
                                    {reshaped(weight("embeddings.class_embedding"), {1, width_}),
                                     turned(reshaped(patches, {width_, -1}), {1, 0})},
                                    {{"axis", 0}});
    return graph_.node("Add", {tokens, weight("embeddings.position_embedding.weight")});
  }

  Name block(const Name& x, const Name& layer) {
    const Name y =
        graph_.node("Add", {x, attention(norm(x, layer + "layer_norm1"), layer + "self_attn.")});
    return graph_.node("Add", {y, perceptron(norm(y, layer + "layer_norm2"), layer + "mlp.")});
  }

  Name attention(const Name& x, const Name& layer) {
    const auto heads = static_cast<std::int64_t>(config_.count("num_attention_heads", 12));
    const auto by_head = [&](const char* projection, const OnnxBuilder::Integers& order) {
      return turned(reshaped(linear(x, layer + projection), {tokens_, heads, -1}), order);
    };
    const float scale = std::sqrt(static_cast<float>(heads) / static_cast<float>(width_));
    Name y = graph_.node("MatMul", {by_head("q_proj", {1, 0, 2}), by_head("k_proj", {1, 2, 0})});
    y = graph_.node("Softmax", {graph_.node("Mul", {y, graph_.scalar(scale)})});
    y = graph_.node("MatMul", {y, by_head("v_proj", {1, 0, 2})});
    return linear(reshaped(turned(y, {1, 0, 2}), {tokens_, width_}), layer + "out_proj");
  }

  Name perceptron(const Name& x, const Name& layer) {
    const Name y = linear(x, layer + "fc1");
    const Name gate = graph_.node("Sigmoid", {graph_.node("Mul", {y, graph_.scalar(1.702F)})});
    return linear(graph_.node("Mul", {y, gate}), layer + "fc2");
  }

  const Model& weights_;
  Config config_;
  Name root_ = "vision_model.vision_model.";
  OnnxBuilder graph_;
  std::int64_t tokens_ = 0;
  std::int64_t width_ = 0;
};

}  // namespace

LoadedGraph vision_graph(const Model& weights, const Config& config, const Context& context) {
  const io::AmbientContext for_downloads(context);
  return VisionModel(weights, config).build();
}

}  // namespace weightcast::diffusion
