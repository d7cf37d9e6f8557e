#pragma once

// Looks up a tensor's name, and how it is reshaped, in the other naming of its family.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "families/facts.h"

namespace weightcast {

/// How a tensor changes between the two namings, besides its name.
struct Reshaping {
  /// Formulas of `rows` and `columns`: the rows of each piece but the last, and whether the two
  /// halves of the rows trade places.
  Json piece_rows{};
  Json swaps_halves{};
  /// Set where llama.cpp pairs the rows within each head: the number of heads, or 0 if unknown.
  std::optional<std::uint64_t> interleaved_heads{};
  /// Set where the native rows hold q, k and v for each head in turn: the rows of a head.
  std::optional<std::uint64_t> qkv_head_size{};
  /// The tensor's native shape and its other one, as formulas of its present `shape`; or null.
  Json shapes{};
  /// The number that the native naming adds to each value.
  float offset = 0;
  bool transposes = false;
  /// The native weight is a 1x1 convolution, and the other a matrix.
  bool has_kernel = false;
  /// Left out of the native naming if it is another name for an earlier tensor.
  bool unless_tied = false;
};

/// One native tensor, and the tensors that its rows become.
struct Correspondence {
  std::string native;
  std::vector<std::string> hub;
  /// Which of `hub` was asked for.
  std::size_t piece = 0;
  const Reshaping* reshaping;
};

/// A family's table of names, read in either direction. Block numbers are free, so it serves
/// adapters as well as whole models.
class NameMap {
 public:
  /// Where indices take arithmetic, `facts` supply the model's depths, or else the usual ones.
  explicit NameMap(const Facts& facts) : NameMap(facts, facts.family().names) {}
  NameMap(const Facts& facts, const Json& rows);

  bool empty() const { return rules_.empty(); }

  std::optional<Correspondence> find(Side side, std::string_view tensor) const;

  /// The name of the layer or parameter that is `flat` when its dots are written as underscores.
  std::optional<std::string> unflatten(Side side, std::string_view flat) const;

 private:
  struct Rule {
    std::string native;
    std::vector<std::string> hub;
    Reshaping reshaping;
  };
  /// One of a rule's names.
  struct Entry {
    std::size_t rule;
    std::size_t piece;
  };
  using Indices = std::map<std::string, std::string, std::less<>>;
  struct Hit {
    Entry entry;
    Indices indices;
    std::string name;
  };

  void add_all(const Json& rules, const Rule& outer, const Family& family, const Scope& scope,
               int depth);
  void add(const Json& rule, const Rule& outer, const Family& family, const Scope& scope,
           int depth);
  std::vector<Hit> hits(Side side, std::string_view name) const;

  std::vector<Rule> rules_;
  /// For each side, by the name with its numbers and the kind of its separators left out.
  std::map<Side, std::unordered_map<std::string, std::vector<Entry>>> by_skeleton_;
};

}  // namespace weightcast
