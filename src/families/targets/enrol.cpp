#include "families/targets/enrol.h"

#include <algorithm>
#include <array>

namespace weightcast {
namespace {

/// The key of each `Container` in a program's entry.
constexpr std::array<std::string_view, 3> container_keys{"gguf", "file", "folder"};

/// A program that has two loaders for one container keeps one of them for text models.
bool is_meant_for(const Loader& loader, const Target& target, const Family& family) {
  return loader.is_for_text == (family.purpose == Purpose::text) ||
         std::ranges::count(target.loaders, loader.container, &Loader::container) == 1;
}

void enrol(const Family& family, Target& target) {
  const Json& entry = field_of(family["programs"], target.name);
  for (Loader& loader : target.loaders) {
    const Json& naming =
        field_of(entry, container_keys.at(static_cast<std::size_t>(loader.container)));
    if (naming.is_null() || !is_meant_for(loader, target, family)) continue;
    loader.families.push_back(family.name);
    if (naming == "either") loader.in_either_naming.push_back(family.name);
    if (loader.container != Container::gguf) continue;
    if (field_of(entry, "needs_tokenizer") == true) {
      loader.needs_tokenizer_for.push_back(family.name);
    }
    for (const Json& architecture : field_of(entry, "architectures")) {
      loader.architectures.push_back(architecture.get_ref<const std::string&>());
    }
  }
}

}  // namespace

const std::vector<Loader>& enrolled_loaders(const Target& target) {
  static const std::vector<Target> enrolled = [] {
    std::vector<Target> all(targets().begin(), targets().end());
    for (Target& each : all) {
      for (const Family* family : built_in_families()) enrol(*family, each);
    }
    return all;
  }();
  return std::ranges::find(enrolled, target.name, &Target::name)->loaders;
}

}  // namespace weightcast
