#include "families/family.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "families/built_in.h"
#include "weightcast/error.h"

namespace weightcast {
namespace {

/// The families that are compiled in. Each is parsed when it is first asked for.
class Catalogue {
 public:
  Catalogue() {
    for (Outline& outline : built_in_outlines()) entries_[outline.name].outline = outline;
    for (auto& [name, entry] : entries_) place(entry);
  }

  const Family* find(std::string_view name) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return nullptr;
    Entry& entry = found->second;
    std::call_once(entry.is_parsed, [&] {
      const Context strict{
          .on_warning = [](const std::string& fault) { throw FormatError(fault); }};
      entry.family = parse_family(Json::parse(entry.outline.text), strict);
    });
    return &entry.family;
  }

  /// The names of the families that have an anchor with which some tensor's name ends.
  std::set<std::string_view> anchored_in(const Model& model) const {
    std::set<std::string_view> names;
    for (const NamedTensor& entry : model.tensors()) {
      const std::string_view name = entry.name;
      for (std::size_t at = name.size() - std::min(name.size(), longest_); at < name.size(); ++at) {
        if (at > 0 && name[at - 1] != '.' && name[at - 1] != '/') continue;
        const auto [first, last] = by_anchor_.equal_range(name.substr(at));
        std::for_each(first, last, [&](const auto& pair) { names.insert(pair.second); });
      }
    }
    return names;
  }

  /// The user's families and the built-in ones with a wanted name, in the order to try them.
  template <typename Wanted>
  std::vector<const Family*> in_order(const Context& context, const Wanted& is_wanted) {
    std::vector<const Family*> all;
    for (const auto& family : context.families) {
      const auto last_ahead = std::find_if(all.rbegin(), all.rend(), [&](const Family* other) {
        return std::ranges::count(other->before, family->name) > 0;
      });
      all.insert(last_ahead.base(), family.get());
    }
    for (const std::string_view name : order_) {
      if (is_wanted(name)) all.push_back(find(name));
    }
    std::ranges::stable_sort(all.begin() + std::ssize(context.families), all.end(), std::greater(),
                             &Family::purpose);
    return all;
  }

 private:
  struct Entry {
    Outline outline;
    bool is_placed = false;
    std::once_flag is_parsed;
    Family family;
  };

  /// Puts the family first, once all those that must be tried after it are there.
  void place(Entry& entry) {
    if (std::exchange(entry.is_placed, true)) return;
    Outline& outline = entry.outline;
    if (!outline.extends.empty()) {
      Entry& parent = entries_.at(outline.extends);
      place(parent);
      if (outline.optional_prefix.empty()) outline.optional_prefix = parent.outline.optional_prefix;
    }
    for (const std::string_view later : outline.before) {
      if (entries_.contains(later)) place(entries_.at(later));
    }
    order_.push_front(outline.name);
    for (std::string_view anchor : outline.anchors) {
      if (anchor.starts_with(outline.optional_prefix)) {
        anchor.remove_prefix(outline.optional_prefix.size());
      }
      by_anchor_.emplace(anchor, outline.name);
      longest_ = std::max(longest_, anchor.size());
    }
  }

  std::map<std::string_view, Entry> entries_;
  std::deque<std::string_view> order_;
  std::unordered_multimap<std::string_view, std::string_view> by_anchor_;
  std::size_t longest_ = 0;
};

Catalogue& catalogue() {
  static Catalogue all;
  return all;
}

}  // namespace

const Naming* Family::naming(Side side) const {
  const auto found = std::ranges::find(namings, side, &Naming::side);
  return found == namings.end() ? nullptr : &*found;
}

const Slot* Family::slot(std::string_view component) const {
  const auto found = std::ranges::find(pipeline.slots, component, &Slot::component);
  return found == pipeline.slots.end() ? nullptr : &*found;
}

const Program& Family::program(std::string_view target) const {
  static const Program none;
  const auto found = programs.find(target);
  return found == programs.end() ? none : found->second;
}

std::vector<const Family*> families(const Context& context) {
  return catalogue().in_order(context, [](std::string_view /*any*/) { return true; });
}

std::vector<const Family*> families_anchored_in(const Model& model, const Context& context) {
  const std::set<std::string_view> names = catalogue().anchored_in(model);
  return catalogue().in_order(context, [&](std::string_view name) { return names.contains(name); });
}

const Family* find_family(std::string_view name, const Context& context) {
  const auto own = std::find_if(context.families.rbegin(), context.families.rend(),
                                [&](const auto& family) { return family->name == name; });
  return own != context.families.rend() ? own->get() : catalogue().find(name);
}

}  // namespace weightcast
