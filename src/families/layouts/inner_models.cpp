#include "families/layouts/inner_models.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include "core/text/text.h"
#include "families/layouts/name_map.h"
#include "families/layouts/single_file.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// An inner model in its family's names, and the names that its tensors have in the file.
struct Gathered {
  Model model;
  std::vector<std::string> sources{};
};

Gathered gather(const Model& file, const Part& denoiser, const Slot& slot, const Family& family) {
  const NameMap map(Facts(family, file));
  const std::string& prefix = slot.prefixes.front();
  Gathered inner;
  for (NamedTensor entry : file.tensors()) {
    const std::string source = entry.name;
    if (source.starts_with(denoiser.prefix)) {
      entry.name.replace(0, denoiser.prefix.size(), denoiser.slot->prefixes.front());
    }
    if (!entry.name.starts_with(prefix)) continue;
    entry.name.erase(0, prefix.size());
    if (!map.empty() && !map.find(slot.side_in_file, entry.name)) continue;
    inner.model.add(std::move(entry));
    inner.sources.push_back(source);
  }
  return inner;
}

}  // namespace

std::optional<Separated> with_inner_models_apart(const Model& model, const std::vector<Part>& parts,
                                                 Notes& notes, const Context& context) {
  const Part& denoiser = parts.front();
  if (denoiser.slot == nullptr || denoiser.side() != Side::native) return std::nullopt;
  const auto& slots = denoiser.family->pipeline.slots;
  const auto slot = std::ranges::find_if(slots, &Slot::is_inner);
  const Family* family = slot == slots.end() ? nullptr : find_family(slot->family, context);
  if (family == nullptr || std::ranges::count(parts, &*slot, &Part::slot) > 0) return std::nullopt;
  const Gathered inner = gather(model, denoiser, *slot, *family);
  if (inner.sources.empty()) return std::nullopt;

  const std::set<std::string> moved(inner.sources.begin(), inner.sources.end());
  Separated result{filter(model, [&](const std::string& name) { return !moved.contains(name); }),
                   parts};
  const std::vector<Part> found = find_parts(inner.model, context);
  const bool is_whole = std::ranges::count(found, family, &Part::family) > 0;
  if (!is_whole || !model.origin.component.empty()) {
    notes.add(fmt::format("left out {}, which diffusers keeps apart as {}{}",
                          quote_some(inner.sources), quote(slot->component),
                          is_whole ? "" : ", with weights that this file lacks"));
    return result;
  }
  const Part& part = result.parts.emplace_back(Part{
      family, family->naming(slot->side_in_file), slot->component + ".", slot->component, &*slot});
  for (NamedTensor entry : inner.model.tensors()) {
    entry.name.insert(0, part.prefix);
    result.model.add(std::move(entry));
  }
  return result;
}

void add_inner_models(const Rewriter& rewriter, Model& denoiser) {
  const Slot* outer = rewriter.parts.front().slot;
  for (const Part& part : rewriter.parts) {
    if (outer == nullptr || part.slot == nullptr || !part.slot->is_inner) continue;
    const Model inner = rewriter.in_naming(part, part.slot->side_in_file);
    for (NamedTensor entry : inner.tensors()) {
      entry.name.insert(0, part.slot->prefixes.front());
      if (!entry.name.starts_with(outer->prefixes.front())) continue;
      entry.name.erase(0, outer->prefixes.front().size());
      denoiser.add(std::move(entry));
    }
    merge_metadata(inner.metadata, denoiser.metadata);
    if (inner.config) denoiser.metadata[component_config_key(part.component)] = *inner.config;
  }
}

}  // namespace weightcast
