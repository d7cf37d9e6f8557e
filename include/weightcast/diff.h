#pragma once

// Comparing two models tensor by tensor, and reporting how far their values differ.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"
#include "weightcast/notes.h"

namespace weightcast {

struct DiffOptions {
  /// The relative RMS error up to which a tensor counts as the same. Integers must be equal.
  double tolerance = 0;
};

struct TensorDiff {
  std::string name;
  Tensor a;
  Tensor b;
  /// The error of `b`, with `a` as the original.
  Loss loss{};
  /// Why no error could be measured (the shapes differ, a type cannot be decoded); else empty.
  std::string obstacle{};
  /// Whether every value is equal, whatever the types.
  bool identical = false;
  bool within_tolerance = false;
};

struct Diff {
  double tolerance = 0;
  /// The tensors that both models have, worst first.
  std::vector<TensorDiff> tensors;
  std::vector<std::string> only_in_a;
  std::vector<std::string> only_in_b;
  /// Which namings were lined up, and what that left out.
  Notes notes;
  /// The sum over all tensors but those of integers.
  Loss total;

  /// No tensor is missing, and each is within the tolerance.
  bool matches() const;
};

/// Compares the values of two models by tensor name, across formats and types. Where they hold one
/// family in two namings, `b` is given the names of `a` first.
Diff diff(const Model& a, const Model& b, const DiffOptions& options = {},
          const Context& context = {});

/// The document that `diff --json` prints.
std::string to_json(const Diff& diff);

/// The page that `diff --html` writes: error and bits per weight by layer, with no script and
/// nothing to fetch. The titles name the two models.
std::string to_html(const Diff& diff, const std::string& title_a, const std::string& title_b);

}  // namespace weightcast
