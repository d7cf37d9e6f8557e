#include "families/layouts/line_up.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/qkv_order.h"
#include "families/layouts/shapes.h"
#include "families/layouts/translate.h"
#include "families/parts.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

struct Located {
  Model model;
  std::vector<Part> parts;
};

Located located_in(const Model& model, const Context& context) {
  std::vector<Part> parts = find_parts(model, context);
  return {with_shapes(model, lost_shapes(model, parts)), std::move(parts)};
}

/// The part of `other` that matches `part`: the one of its family and component, or else the first
/// of its family, if `own` has only one of that family.
const Part* twin_of(const Part& part, const Located& own, const Located& other) {
  const auto is_kin = [&](const Part& each) { return each.family == part.family; };
  const Part* twin = nullptr;
  for (const Part& each : other.parts) {
    if (!is_kin(each)) continue;
    const bool is_only = std::ranges::count_if(own.parts, is_kin) == 1 && twin == nullptr;
    if (each.component == part.component || is_only) twin = &each;
  }
  return twin;
}

class Aligner {
 public:
  Aligner(const Model& a, const Model& b, const Context& context)
      : a_(located_in(a, context)), b_(located_in(b, context)) {}

  std::pair<Model, Model> run(Notes& notes) {
    for (const Part& part : b_.parts) {
      if (const Part* twin = twin_of(part, b_, a_)) align(*twin, part, notes);
    }
    if (!skipped_.empty()) {
      notes.add("did not compare what only one of the namings has: " + quote_some(skipped_));
    }
    Model b = filter(b_.model, [&](const std::string& name) {
      return !aligned_.contains(owner_of(name, b_.parts)) && !renamed_.contains(name);
    });
    for (const auto& [name, tensor] : renamed_) b.add(name, tensor);
    return {filter(a_.model, [&](const std::string& name) { return !unwanted_.contains(name); }),
            std::move(b)};
  }

 private:
  void align(const Part& in_a, const Part& in_b, Notes& notes) {
    const Family& family = *in_a.family;
    const bool crosses = in_a.side() != in_b.side();
    Model theirs = extract(b_.model, b_.parts, in_b);
    Json known = known_config(b_.model, in_b);
    if (known.is_null()) known = known_config(a_.model, in_a);
    const NameMap map(Facts(family, theirs, known));
    if (crosses && map.empty()) {
      return notes.add(
          fmt::format("weightcast has no table between the two namings of {}", family.title));
    }
    if (crosses) {
      Translation translation = translate(theirs, family, map, in_a.side());
      for (const std::string& name : translation.unknown) {
        translation.model.add(name, theirs.at(name));
      }
      skipped_.insert(skipped_.end(), translation.dropped.begin(), translation.dropped.end());
      theirs = std::move(translation.model);
      notes.add(fmt::format("lined up {}'s {} names with the {} ones", family.title,
                            in_b.naming->name, in_a.naming->name));
    }
    aligned_.insert(&in_b);
    const Pattern unnamed = Pattern::any_glob(family.unnamed);
    std::set<std::string> matched;
    for (const NamedTensor& entry : a_.model.tensors()) {
      if (owner_of(entry.name, a_.parts) != &in_a) continue;
      std::string name = name_in(in_a, a_.model, entry.name);
      if (crosses && theirs.find(name) == nullptr) name = usual_name(entry, in_a, map);
      if (const Tensor* tensor = theirs.find(name)) {
        renamed_.emplace(entry.name, *tensor);
        matched.insert(name);
      } else if (crosses && unnamed.found_in(name)) {
        unwanted_.insert(entry.name);
        skipped_.push_back(entry.name);
      }
    }
    for (const NamedTensor& entry : theirs.tensors()) {
      if (!matched.contains(entry.name)) renamed_.emplace(in_a.prefix + entry.name, entry.tensor);
    }
  }

  /// A tensor's name after translating there and back, which reduces its aliases to one.
  std::string usual_name(const NamedTensor& entry, const Part& part, const NameMap& map) const {
    std::string name = name_in(part, a_.model, entry.name);
    auto names = map.find(part.side(), name);
    if (names && names->reshaping->unless_tied && entry.tied_to &&
        entry.tied_to->starts_with(part.prefix)) {
      names = map.find(part.side(), name_in(part, a_.model, *entry.tied_to));
    }
    if (!names) return name;
    const auto back = part.side() == Side::huggingface
                          ? map.find(Side::native, names->native)
                          : map.find(Side::huggingface, names->hub.front());
    if (!back) return name;
    return part.side() == Side::huggingface ? back->hub.at(names->piece) : back->native;
  }

  Located a_;
  Located b_;
  std::set<const Part*> aligned_;
  std::map<std::string, Tensor> renamed_;
  std::set<std::string> unwanted_;
  std::vector<std::string> skipped_;
};

}  // namespace

std::pair<Model, Model> line_up(const Model& a, const Model& b, Notes& notes,
                                const Context& context) {
  const auto stacked = [&](const Model& model) {
    return with_qkv_stacked(model, find_parts(model, context), notes).value_or(model);
  };
  return Aligner(stacked(a), stacked(b), context).run(notes);
}

}  // namespace weightcast
