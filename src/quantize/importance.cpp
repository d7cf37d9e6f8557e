#include "quantize/importance.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/place.h"
#include "families/layouts/name_map.h"
#include "transforms/amended.h"

namespace weightcast {
namespace {

using Entry = decltype(ImatrixFile::entries)::value_type;

/// A tensor that could use an entry, and every name that it goes by within its part.
struct Seeker {
  std::size_t index;
  std::vector<std::string> names;
};

/// Where each component of a name starts.
std::vector<std::size_t> component_starts(std::string_view name) {
  std::vector<std::size_t> starts{0};
  for (std::size_t i = 0; i + 1 < name.size(); ++i) {
    if (name[i] == '.' || name[i] == '/') starts.push_back(i + 1);
  }
  return starts;
}

std::vector<std::string> names_of(const std::string& name, const Part& part, const NameMap& map) {
  std::vector<std::string> names{name};
  const std::optional<Correspondence> other = map.find(part.side(), name);
  if (!other || other->reshaping->transposes) return names;
  if (part.side() == Side::huggingface) {
    names.push_back(other->native);
  } else {
    // The pieces of a fused weight all meet the same input, so any one of them serves.
    names.insert(names.end(), other->hub.begin(), other->hub.end());
  }
  return names;
}

class Matcher {
 public:
  Matcher(const ImatrixFile& file, const Model& model, const Context& context)
      : model_(model), context_(context), has_conv1d_(has_conv1d_layers(model)) {
    for (const Entry& entry : file.entries) {
      for (const std::size_t start : component_starts(entry.first)) {
        auto& same = by_ending_[std::string_view(entry.first).substr(start)];
        same.insert(start == 0 ? same.begin() : same.end(), &entry);
      }
    }
  }

  bool is_input_major(const NamedTensor& entry) const {
    return entry.tensor.shape().size() == 2 && (weightcast::is_input_major(model_, entry) ||
                                                (has_conv1d_ && is_conv1d_name(entry.name)));
  }

  std::uint64_t inputs_of(const NamedTensor& entry) const {
    return is_input_major(entry) ? entry.tensor.shape().front() : entry.tensor.shape().back();
  }

  bool fits(const NamedTensor& entry, std::size_t length) const {
    const Shape& shape = entry.tensor.shape();
    return length == inputs_of(entry) || (shape.size() == 3 && length == shape[0] * shape[2]);
  }

  /// Matches one part's tensors to entries under a single prefix: the one with which the most fit.
  /// Matching each tensor by its ending alone could take a decoder's layer for an encoder's.
  std::map<std::size_t, const Entry*> match(const std::vector<Seeker>& seekers) const {
    std::map<Prefixes, std::map<std::size_t, const Entry*>> found;
    for (const Seeker& seeker : seekers) {
      for (const std::string& name : seeker.names) add_readings(seeker.index, name, found);
    }
    std::vector<std::pair<Score, Prefixes>> ranked;
    for (const auto& [prefixes, entries] : found) {
      const auto fitting = std::ranges::count_if(entries, [&](const auto& each) {
        return fits(model_.tensors()[each.first], each.second->second.size());
      });
      ranked.push_back({{fitting, prefixes == Prefixes()}, prefixes});
    }
    std::ranges::sort(ranked, std::greater{});
    if (ranked.empty() || ranked[0].first.first == 0) return {};
    if (ranked.size() > 1 && ranked[0].first == ranked[1].first) {
      const auto text = [](const Prefixes& each) { return quote(each.first + each.second); };
      context_.warn(fmt::format(
          "--imatrix is not used where its names fit with the prefix {} as well as with {}",
          text(ranked[1].second), text(ranked[0].second)));
      return {};
    }
    return found.at(ranked[0].second);
  }

 private:
  /// What only the model's names start with, and what only the file's do. One at least is empty.
  using Prefixes = std::pair<std::string, std::string>;
  /// How many entries fit, and whether they do so without any prefix.
  using Score = std::pair<std::ptrdiff_t, bool>;

  void add_readings(std::size_t tensor, const std::string& name,
                    std::map<Prefixes, std::map<std::size_t, const Entry*>>& found) const {
    for (const std::size_t start : component_starts(name)) {
      const auto same = by_ending_.find(std::string_view(name).substr(start));
      if (same == by_ending_.end()) continue;
      for (const Entry* entry : same->second) {
        const std::size_t extra = entry->first.size() - same->first.size();
        if (start > 0 && extra > 0) break;
        found[{name.substr(0, start), entry->first.substr(0, extra)}].emplace(tensor, entry);
      }
    }
  }

  const Model& model_;
  const Context& context_;
  bool has_conv1d_;
  /// The entries by each ending of their names. An entry whose whole name is the ending comes
  /// first.
  std::map<std::string_view, std::vector<const Entry*>> by_ending_;
};

/// The matrices of each part, and those of no part.
std::vector<std::vector<Seeker>> seekers_in(const Model& model, const std::vector<Part>& parts) {
  std::vector<NameMap> maps;
  for (const Part& part : parts) maps.emplace_back(Facts(*part.family, model, {}, part.prefix));
  std::vector<std::vector<Seeker>> seekers(parts.size() + 1);
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    const NamedTensor& entry = model.tensors()[i];
    if (entry.tensor.shape().size() < 2) continue;
    if (const Part* part = owner_of(entry.name, parts)) {
      const auto k = static_cast<std::size_t>(part - parts.data());
      seekers[k].push_back({i, names_of(name_in(*part, model, entry.name), *part, maps[k])});
    } else {
      seekers.back().push_back({i, {entry.name}});
    }
  }
  return seekers;
}

/// A model that reads its output through the embedding was calibrated under the head's name.
void lend_head_to_embedding(const ImatrixFile& file, const Model& model, const Matcher& matcher,
                            std::map<std::size_t, const Entry*>& found) {
  const auto head = std::ranges::find_if(file.entries, [](const Entry& entry) {
    return role_of_layer(std::string_view(entry.first).substr(0, entry.first.rfind('.'))) ==
           Role::head;
  });
  if (head == file.entries.end() || has_own_head(model)) return;
  const Roles roles(model);
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    const NamedTensor& entry = model.tensors()[i];
    if (roles.of(entry) == Role::token_embedding && matcher.fits(entry, head->second.size())) {
      found.emplace(i, &*head);
    }
  }
}

const std::vector<float> nothing;

}  // namespace

bool will_be_quantized(const Tensor& tensor, const TypeChoice& choice) {
  if (choice.scheme != nullptr) {
    return choice.scheme->heeds_importance && !has_its_scheme(tensor, choice);
  }
  const DType dtype = choice.dtype.value_or(tensor.dtype());
  // A tensor that a LoRA has changed is quantized anew, even in its own type.
  return info(dtype).kind == Kind::quantized && (dtype != tensor.dtype() || amendment_of(tensor));
}

Importance::Importance(const std::filesystem::path& path, const Recognition& recognition,
                       const std::vector<TypeChoice>& choices, const Context& context)
    : path_(path), model_(recognition.model()), matches_(model_.tensors().size()) {
  if (path.empty()) return;
  file_ = read_imatrix(path, context);
  const Matcher matcher(file_, model_, context);
  std::map<std::size_t, const Entry*> found;
  for (std::size_t i = 0; i < matches_.size(); ++i) {
    const auto same = file_.entries.find(model_.tensors()[i].name);
    if (same != file_.entries.end() && model_.tensors()[i].tensor.shape().size() > 1) {
      found.emplace(i, &*same);
    }
  }
  for (const std::vector<Seeker>& seekers : seekers_in(model_, recognition.parts())) {
    found.merge(matcher.match(seekers));
  }
  if (found.empty()) {
    std::vector<std::string> names;
    for (const Entry& entry : file_.entries) names.push_back(entry.first);
    fail<UsageError>(
        "--imatrix {} fits no tensor of {} by name and width; was it made for another model? It "
        "has {}",
        path_label(path), path_label(model_.origin.path), quote_some(names));
  }
  lend_head_to_embedding(file_, model_, matcher, found);
  for (const auto& [i, entry] : found) {
    const NamedTensor& tensor = model_.tensors()[i];
    if (matcher.fits(tensor, entry->second.size())) {
      matches_[i] = {&entry->second, matcher.is_input_major(tensor)};
    } else if (will_be_quantized(tensor.tensor, choices[i]) && tensor.tensor.shape().size() < 4) {
      fail<UsageError>("--imatrix {} has {} for {}, which has {}; was it made for another model?",
                       path_label(path), counted(entry->second.size(), "value"),
                       tensor_label(tensor.name), counted(matcher.inputs_of(tensor), "input"));
    }
  }
}

const std::vector<float>& Importance::of_columns(std::size_t tensor) const {
  const Match match = matches_[tensor];
  return match.values != nullptr && !match.is_of_rows ? *match.values : nothing;
}

const std::vector<float>& Importance::of_rows(std::size_t tensor) const {
  return matches_[tensor].is_of_rows ? *matches_[tensor].values : nothing;
}

void Importance::report(const std::vector<TypeChoice>& choices, Metadata& metadata,
                        Notes& notes) const {
  if (path_.empty()) return;
  std::size_t weighted = 0;
  std::vector<std::string> absent;
  std::vector<std::string> turned;
  std::set<const std::vector<float>*> matched;
  for (std::size_t i = 0; i < matches_.size(); ++i) {
    const NamedTensor& entry = model_.tensors()[i];
    matched.insert(matches_[i].values);
    if (entry.tied_to || !will_be_quantized(entry.tensor, choices[i])) continue;
    if (!of_columns(i).empty()) {
      ++weighted;
    } else {
      (matches_[i].is_of_rows ? turned : absent).push_back(entry.name);
    }
  }
  std::string note =
      fmt::format("the importance matrix guides {} of {}", with_commas(weighted),
                  counted(weighted + absent.size() + turned.size(), "quantized tensor"));
  if (!absent.empty()) note += "; it has nothing for " + quote_some(absent);
  if (!turned.empty()) {
    note += "; it cannot guide what is stored as [in, out]: " + quote_some(turned);
  }
  std::vector<std::string> unused;
  for (const auto& [name, values] : file_.entries) {
    if (!matched.contains(&values)) unused.push_back(name);
  }
  if (!unused.empty()) note += "; left over are its " + quote_some(unused);
  notes.add(note);

  if (weighted == 0) return;
  std::erase_if(metadata,
                [](const auto& each) { return each.first.starts_with("quantize.imatrix."); });
  // Only the name is recorded, since the whole path would publish the layout of the user's disk.
  metadata["quantize.imatrix.file"] = path_text(path_.filename());
  metadata["quantize.imatrix.entries_count"] = static_cast<std::uint32_t>(file_.entries.size());
  if (!file_.dataset.empty()) metadata["quantize.imatrix.dataset"] = printable(file_.dataset);
  if (file_.chunks > 0) metadata["quantize.imatrix.chunks_count"] = file_.chunks;
}

}  // namespace weightcast
