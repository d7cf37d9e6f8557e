#include "convert/plan_files.h"

#include <algorithm>

#include "convert/replacing.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/stored_tensor.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "open/folders/file_names.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Fills each shard in order, up to `limit` bytes of tensors; a larger tensor gets one to itself.
std::vector<Model> split(const Model& model, std::uint64_t limit) {
  std::vector<Model> shards(1);
  std::uint64_t bytes = 0;
  for (const NamedTensor& entry : model.tensors()) {
    if (bytes > 0 && bytes + entry.tensor.bytes() > limit) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().add(entry);
    bytes += entry.tensor.bytes();
  }
  shards.front().metadata = model.metadata;
  return shards;
}

std::string index_of(std::span<const Model> shards, const FileName& name) {
  if (!is_utf8(name.base)) {
    fail<UsageError>(
        "the name {} is not UTF-8, so no index can list its shards; choose another, or end it with "
        "/ "
        "to write a folder",
        quote(name.base));
  }
  Json weight_map = Json::object();
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string file = name.shard_name(i + 1, shards.size());
    for (const NamedTensor& entry : shards[i].tensors()) {
      weight_map[entry.name] = file;
      total += entry.tensor.bytes();
    }
  }
  return dump_json({{"metadata", {{"total_size", total}}}, {"weight_map", weight_map}}, 2) + "\n";
}

}  // namespace

void add_plain_file(Plan& plan, const fs::path& path, const Tensor& bytes) {
  plan.files.push_back({path, bytes.bytes(), {{0, bytes}}});
}

Storage add_weight_files(Plan& plan, const fs::path& path, const Model& model,
                         const WeightFiles& how) {
  // A link may lead to any program's pickle, whose strings would leak into the output as metadata.
  if (model.tensors().empty() && how.source.format == "pickle") {
    fail<FormatError>("{} is a pickle without tensors, and so no model",
                      path_label(how.source.path));
  }
  const std::vector<Model> parts =
      how.shard_size > 0 ? split(model, how.shard_size) : std::vector<Model>();
  const std::span<const Model> shards = parts.empty() ? std::span<const Model>(&model, 1) : parts;
  const fs::path folder = path.parent_path();
  const FileName name{path_text(path.stem()), path_text(path.extension())};
  Storage storage{plan.format, plan.folder, shards.size() > 1};
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const fs::path file =
        storage.is_sharded ? folder / path_from_text(name.shard_name(i + 1, shards.size())) : path;
    const ShardInfo shard_info{.whole = model,
                               .shard = i,
                               .shards = shards.size(),
                               .mix = how.mix,
                               .folds_ranks = how.loader != nullptr && how.loader->is_ggml,
                               .is_checked = how.loader != nullptr};
    if (shards[i].tensors().size() > limits::tensors) {
      fail<UnsupportedError>("{} would have over {}, and so could not be read; pass --shard-size",
                             path_label(file), counted(limits::tensors, "tensor"));
    }
    Layout layout =
        located(path_label(file), [&] { return how.writer.lay_out(shards[i], shard_info); });
    for (std::size_t k = 0; k < layout.places.size(); ++k) {
      const NamedTensor& entry = shards[i].tensors()[k];
      plan.tensors.push_back({entry.name, entry.tensor, std::string(entry.tensor.stored_type()),
                              entry.tensor.bytes(), false, "", plan.files.size(),
                              std::move(layout.places[k])});
    }
    plan.files.push_back({file, layout.bytes, std::move(layout.pieces)});
    storage.stored_shapes.merge(layout.stored_shapes);
    plan.notes.add_all(layout.notes);
  }
  if (storage.is_sharded && how.writer.sharding == Sharding::indexed) {
    add_plain_file(plan, folder / path_from_text(name.index_name()),
                   byte_tensor(index_of(shards, name)));
  }
  plan_replacing(folder, name, storage.is_sharded, how.source, plan);
  return storage;
}

}  // namespace weightcast
