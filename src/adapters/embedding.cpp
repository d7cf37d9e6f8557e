#include "adapters/embedding.h"

#include <algorithm>

#include "adapters/factors.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "formats/pytorch/pytorch.h"
#include "formats/table.h"

namespace weightcast {
namespace {

constexpr std::string_view kohya_key = "emb_params";

std::optional<Tensor> vectors_in(const Tensor* tensor) {
  // A prompt has no room for more vectors than this.
  constexpr std::uint64_t most_vectors = 1024;
  if (tensor == nullptr || info(tensor->dtype()).kind != Kind::floating ||
      tensor->elements() == 0) {
    return std::nullopt;
  }
  const Shape& shape = tensor->shape();
  if (shape.size() == 1) return tensor->reshaped({1, shape[0]});
  return shape.size() == 2 && shape[0] <= most_vectors ? std::optional(*tensor) : std::nullopt;
}

}  // namespace

std::optional<Embedding> read_embedding(const Model& model) {
  const std::filesystem::path& file =
      model.origin.files.empty() ? model.origin.path : model.origin.files.front();
  std::string token = text_at(model.metadata, "name");
  if (token.empty()) token = path_text(file.stem());
  const auto under = [&](std::string_view key) { return vectors_in(model.find(std::string(key))); };

  if (const auto vectors = under(pytorch::embedding_key)) {
    return Embedding{"a1111", token, {*vectors}};
  }
  Embedding keyed{"kohya", token, {}};
  for (const std::string_view key :
       {kohya_key, std::string_view("clip_l"), std::string_view("clip_g")}) {
    if (const auto vectors = under(key)) keyed.vectors.push_back(*vectors);
  }
  // Every tensor must be recognised, or one such as T5's vectors would be dropped in silence.
  if (!keyed.vectors.empty() && keyed.vectors.size() == model.tensors().size()) return keyed;
  if (model.tensors().size() != 1) return std::nullopt;
  const std::string& name = model.tensors().front().name;
  const auto vectors = under(name);
  if (!vectors || name.ends_with("weight") || name.ends_with("bias")) return std::nullopt;
  if (name.empty()) return Embedding{"bare", token, {*vectors}};
  return Embedding{is_paddles(model.origin.format) ? "ppdiffusers" : "diffusers", name, {*vectors}};
}

Model adapters::write_embedding(const Embedding& embedding, std::string_view dialect) {
  Model model;
  const std::vector<Tensor>& vectors = embedding.vectors;
  const auto add = [&](std::string_view name, const Tensor& tensor) {
    Workspace workspace;
    located("the embedding", [&] { require_finite(tensor, workspace); });
    model.add({.name = std::string(name), .tensor = tensor, .is_linear = false});
  };
  if (dialect == "kohya" || dialect == "comfyui") {
    add(vectors.size() == 1 ? kohya_key : "clip_l", vectors.front());
    if (vectors.size() > 1) add("clip_g", vectors.back());
    model.metadata["name"] = embedding.token;
    return model;
  }
  if (dialect != "a1111" && dialect != "bare" && dialect != "diffusers" &&
      dialect != "ppdiffusers") {
    fail<UsageError>(
        "{} is no dialect of embeddings; those are diffusers, ppdiffusers, a1111, kohya, comfyui "
        "and bare",
        quote(dialect));
  }
  if (vectors.size() > 1) {
    fail<UsageError>(
        "{} has one file for each text encoder; pick one with --component text_encoder or "
        "text_encoder_2",
        dialect);
  }
  if (dialect == "a1111") model.metadata["name"] = embedding.token;
  add(dialect == "a1111"  ? pytorch::embedding_key
      : dialect == "bare" ? ""
                          : std::string_view(embedding.token),
      vectors.front());
  return model;
}

}  // namespace weightcast
