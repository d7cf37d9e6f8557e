#include "families/layouts/name_map.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

constexpr int deepest_group = 8;
constexpr std::size_t most_rules = 10'000;

bool is_number(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_index(std::string_view word) { return word.starts_with('{'); }

std::vector<std::string_view> words_of(std::string_view name) {
  std::vector<std::string_view> words;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find_first_of("._", start), name.size());
    words.push_back(name.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

std::string skeleton_of(std::string_view name) {
  std::string skeleton;
  for (const std::string_view word : words_of(name)) {
    skeleton += is_number(word) || is_index(word) ? "#" : word;
    skeleton += '_';
  }
  return skeleton;
}

/// Computes each {expression}, but leaves a letter that no loop has bound as a free index.
std::string bound(const Json& pattern, const Scope& scope) {
  if (!pattern.is_string()) fail<FormatError>("{} is not a name", quote(dump_json(pattern)));
  const auto or_free = [&](std::string_view name) -> std::optional<Json> {
    const std::optional<Json> value = scope.variable(name);
    return value || name.size() > 1 ? value : Json(fmt::format("{{{}}}", name));
  };
  return interpolate(pattern.get<std::string>(), {or_free, scope.function});
}

std::string joined(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : outer + "." + inner;
}

template <typename Indices>
std::string filled(std::string pattern, const Indices& indices) {
  for (const auto& [index, number] : indices) {
    for (std::size_t at = 0; (at = pattern.find(index, at)) != std::string::npos;) {
      pattern.replace(at, index.size(), number);
    }
  }
  return pattern;
}

/// A name whose indices differ from another's could not be worked out from it.
void check_same_indices(const std::string& a, const std::string& b) {
  const auto indices_in = [](std::string_view name) {
    std::vector<std::string_view> words = words_of(name);
    std::erase_if(words, [](std::string_view word) { return word.find('{') == word.npos; });
    std::ranges::sort(words);
    return words;
  };
  const auto is_a_word = [](std::string_view word) { return word.size() == 3; };
  if (indices_in(a) != indices_in(b) || !std::ranges::all_of(indices_in(a), is_a_word)) {
    fail<FormatError>("{} and {} must have the same indices, each a word by itself", quote(a),
                      quote(b));
  }
}

Reshaping reshaping_in(const Json& options, const Scope& scope) {
  static constexpr auto known = std::to_array<std::string_view>(
      {"for", "if", "inside", "rows", "swap_halves", "interleave", "qkv_by_head", "transpose",
       "kernel", "shapes", "offset", "unless_tied"});
  for (const auto& [key, value] : options.items()) {
    if (std::ranges::count(known, key) == 0) {
      fail<FormatError>("{} is no option of a name; those are {}", quote(key),
                        fmt::join(known, ", "));
    }
  }
  const auto count_in = [&](const char* option) -> std::optional<std::uint64_t> {
    if (!options.contains(option)) return std::nullopt;
    const Json count = evaluate(options[option], scope);
    return count.is_number_integer() && count > 0 ? count.get<std::uint64_t>() : 0;
  };
  return {.piece_rows = field_of(options, "rows"),
          .swaps_halves = field_of(options, "swap_halves"),
          .interleaved_heads = count_in("interleave"),
          .qkv_head_size = count_in("qkv_by_head"),
          .shapes = field_of(options, "shapes"),
          .offset = field_of(options, "offset").is_number() ? options["offset"].get<float>() : 0,
          .transposes = is_true(field_of(options, "transpose")),
          .has_kernel = is_true(field_of(options, "kernel")),
          .unless_tied = is_true(field_of(options, "unless_tied"))};
}

/// A scope for each combination of the loops' variables.
std::vector<Scope> iterations(const Json& loops, const Scope& scope) {
  std::vector<Scope> scopes{scope};
  for (const auto& [variable, count] : loops.items()) {
    std::vector<Scope> inner;
    for (const Scope& each : scopes) {
      for (const Json& number : range_of(evaluate(count, scope))) {
        inner.push_back(each.with(variable, number));
      }
      if (inner.size() > most_rules) fail<FormatError>("impossible count of blocks");
    }
    scopes = std::move(inner);
  }
  return scopes;
}

}  // namespace

NameMap::NameMap(const Facts& facts, const Json& rows) {
  add_all(rows, {"", {""}, {}}, facts.family(), facts.scope(), 0);
  for (std::size_t i = 0; i < rules_.size(); ++i) {
    const Rule& rule = rules_[i];
    by_skeleton_[Side::native][skeleton_of(rule.native)].push_back({i, 0});
    for (std::size_t piece = 0; piece < rule.hub.size(); ++piece) {
      check_same_indices(rule.native, rule.hub[piece]);
      by_skeleton_[Side::huggingface][skeleton_of(rule.hub[piece])].push_back({i, piece});
    }
  }
}

void NameMap::add_all(const Json& rules, const Rule& outer, const Family& family,
                      const Scope& scope, int depth) {
  if (depth > deepest_group) fail<FormatError>("a group of names contains itself");
  if (!rules.is_string()) {
    for (const Json& rule : rules) {
      add(rule.is_string() ? Json::array({rule, rule}) : rule, outer, family, scope, depth);
    }
    return;
  }
  const Json& group = field_of(family.groups, rules.get<std::string>());
  if (group.is_null()) fail<FormatError>("there is no group of names {}", dump_json(rules));
  add_all(group, outer, family, scope, depth + 1);
}

/// [native, hub], with a list for `hub` if the native tensor is fused, and then maybe the rules or
/// the group for what lies inside, or options.
void NameMap::add(const Json& rule, const Rule& outer, const Family& family, const Scope& scope,
                  int depth) {
  if (!rule.is_array() || rule.size() < 2 || rule.size() > 3 || rule[1].empty()) {
    fail<FormatError>("{} is not a pair of names", quote(dump_json(rule)));
  }
  if (rules_.size() > most_rules) fail<FormatError>("impossible count of blocks");
  Json options = rule.size() == 3 ? rule[2] : Json::object();
  if (!options.is_object()) options = {{"inside", options}};
  for (const Scope& each : iterations(field_of(options, "for"), scope)) {
    if (!is_true(evaluate(options.value("if", Json(true)), each))) continue;
    Rule inner{joined(outer.native, bound(rule[0], each)), {}, reshaping_in(options, each)};
    for (const Json& name : rule[1]) inner.hub.push_back(joined(outer.hub[0], bound(name, each)));
    if (options.contains("inside")) {
      add_all(options["inside"], inner, family, each, depth + 1);
    } else {
      rules_.push_back(std::move(inner));
    }
  }
}

std::vector<NameMap::Hit> NameMap::hits(Side side, std::string_view name) const {
  if (empty()) return {};
  const auto found = by_skeleton_.at(side).find(skeleton_of(name));
  if (found == by_skeleton_.at(side).end()) return {};
  const std::vector<std::string_view> given = words_of(name);
  std::vector<Hit> result;
  for (const Entry entry : found->second) {
    const Rule& rule = rules_[entry.rule];
    const std::string& pattern = side == Side::native ? rule.native : rule.hub[entry.piece];
    Indices indices;
    const auto agrees = [&](std::string_view wanted, std::string_view word) {
      if (!is_index(wanted)) return wanted == word;
      return is_number(word) && indices.emplace(wanted, word).first->second == word;
    };
    if (std::ranges::equal(words_of(pattern), given, agrees)) {
      result.push_back({entry, indices, filled(pattern, indices)});
    }
  }
  return result;
}

std::optional<Correspondence> NameMap::find(Side side, std::string_view tensor) const {
  // A rule names a whole tensor, or a layer with both its weight and its bias.
  for (const std::string suffix : {"", ".weight", ".bias"}) {
    if (!tensor.ends_with(suffix)) continue;
    const std::string_view name = tensor.substr(0, tensor.size() - suffix.size());
    for (const Hit& hit : hits(side, name)) {
      if (hit.name != name) continue;
      const Rule& rule = rules_[hit.entry.rule];
      Correspondence result{
          filled(rule.native, hit.indices) + suffix, {}, hit.entry.piece, &rule.reshaping};
      for (const std::string& piece : rule.hub) {
        result.hub.push_back(filled(piece, hit.indices) + suffix);
      }
      return result;
    }
  }
  return std::nullopt;
}

std::optional<std::string> NameMap::unflatten(Side side, std::string_view flat) const {
  const std::vector<Hit> found = hits(side, flat);
  return found.empty() ? std::nullopt : std::optional(found.front().name);
}

}  // namespace weightcast
