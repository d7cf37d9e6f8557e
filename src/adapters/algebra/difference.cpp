#include "adapters/algebra/difference.h"

#include <algorithm>
#include <cmath>

#include "adapters/merge/locate.h"
#include "adapters/merge/patched.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/line_up.h"
#include "families/roles.h"
#include "io/system.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"

namespace weightcast::adapters {
namespace {

bool is_weight(const Tensor& tensor) {
  const Kind kind = info(tensor.dtype()).kind;
  return (kind == Kind::floating || kind == Kind::quantized) && tensor.elements() > 0;
}

Patch patch_for(const Model& base, const std::vector<Part>& parts, const std::string& name,
                const Tensor& tuned) {
  const Part* part = weightcast::owner_of(name, parts);
  const std::size_t slash = base.components.empty() ? std::string::npos : name.find('/');
  const std::string component = part != nullptr              ? part->component
                                : slash != std::string::npos ? name.substr(0, slash)
                                                             : "";
  const std::string local = part != nullptr ? name_in(*part, base, name) : name.substr(slash + 1);
  const Patch minus{.change = Dense{base.at(name)}, .scale = -1};
  return {.label = name,
          .owner = owner_of(Region{component, "", part}),
          .module = module_of(local),
          .is_bias = local.ends_with(".bias") || local.ends_with("proj_bias"),
          .change = Dense{patched(decoded(tuned), minus, 1, std::make_shared<FactorCache>())},
          .is_layer = local.ends_with("weight") && role_of_layer(module_of(local)) != Role::norm};
}

}  // namespace

double squared_norm(const Tensor& values, Workspace& workspace) {
  double sum = 0;
  for (const Range range : chunks_of(values)) {
    const Scratch<float> chunk(workspace, range.count);
    kernels::read_floats(values, range.first, chunk.span(), workspace);
    sum +=
        kernels::active_kernels().compare(chunk.data(), chunk.data(), range.count).squared_signal;
  }
  return sum;
}

Difference difference_of(const Model& base, const Model& tuned, const Context& context) {
  Difference result;
  Adapter& adapter = result.adapter;
  const auto [stored_before, stored_after] = line_up(base, tuned, adapter.notes, context);
  // An adapter changes one layer, so a tied head needs a patch of its own.
  const Ties ties_before(stored_before);
  const Ties ties_after(stored_after);
  const Model& before = ties_before.model();
  const Model& after = ties_after.model();
  const std::vector<Part> parts = find_parts(before, context);
  std::vector<Patch> patches;
  std::uint64_t bytes = 0;
  for (const NamedTensor& entry : after.tensors()) {
    const Tensor* original = before.find(entry.name);
    if (!is_weight(entry.tensor) || (entry.tied_to && !ties_after.is_known(entry.name))) continue;
    if (original == nullptr || original->shape() != entry.tensor.shape()) {
      adapter.unknown.push_back({entry.name, original == nullptr
                                                 ? "the base lacks it"
                                                 : "the base has it in another shape"});
      continue;
    }
    patches.push_back(patch_for(before, parts, entry.name, entry.tensor));
    bytes += entry.tensor.elements();
  }
  if (patches.empty()) {
    fail<UsageError>("{} and {} have no weight in common", path_label(base.origin.path),
                     path_label(tuned.origin.path));
  }

  std::vector<double> squares(patches.size());
  const auto measure = [&](std::size_t i, Worker& worker) {
    const Tensor& values = std::get<Dense>(patches[i].change).values;
    squares[i] = located(tensor_label(patches[i].label),
                         [&] { return squared_norm(values, worker.workspace); });
    worker.advance(values.elements());
  };
  io::run({"comparing", patches.size(), bytes, measure}, context);

  const bool has_conv1d = has_conv1d_layers(before);
  const bool has_owners = std::ranges::any_of(
      patches, [](const Patch& patch) { return patch.owner != Owner::unknown; });
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    if (squares[i] == 0) continue;
    if (has_owners && patch.owner == Owner::unknown) {
      adapter.ignored.push_back({patch.label, "adapters change only denoisers and text encoders"});
      result.squared_loss += squares[i];
      continue;
    }
    patch.is_turned = has_conv1d && is_conv1d_name(patch.label);
    adapter.patches.push_back(std::move(patch));
  }
  if (adapter.patches.empty()) {
    fail<UsageError>("{} and {} do not differ in any weight that an adapter can change",
                     path_label(base.origin.path), path_label(tuned.origin.path));
  }
  return result;
}

}  // namespace weightcast::adapters
