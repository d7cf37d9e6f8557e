#pragma once

// A graph as it was read, and the tie between each of its constant operands and a tensor of the
// Model that stands for it.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text/pattern.h"
#include "graphs/operands.h"
#include "graphs/operators.h"
#include "graphs/scopes.h"

namespace weightcast {
namespace graphs {

struct Parameter {
  std::string name;
  /// Whether the operand is the parameter's transpose.
  bool is_transposed = false;

  bool operator==(const Parameter&) const = default;
};

struct Binding {
  Use use;
  Operand operand;
  Purpose purpose;
  Scope scope;
  /// The parameters that the operand may be, in the order to look for them in a checkpoint, and the
  /// index of the one to use when there is no checkpoint.
  std::vector<Parameter> candidates{};
  std::size_t likeliest = 0;
  /// The operand's name in the Model: a parameter's or, failing that, the constant's. Empty if the
  /// operand is no weight.
  Parameter listed{};
  /// The tensor that the Model got from the file. Any other tensor under that name is a new weight.
  std::optional<Tensor> original{};
  /// Whether a checkpoint has shown that the operand is the listed parameter, with nothing folded
  /// in.
  bool is_proven = false;

  /// The shape that the parameter has in PyTorch.
  Shape shape_as(const Parameter& parameter) const;
  /// `as` lays the operand's values out as the parameter, and `operand_from` does the reverse.
  Tensor as(const Parameter& parameter) const;
  Tensor operand_from(const Tensor& tensor) const;
};

/// Gives each constant operand its candidates.
std::vector<Binding> bind(const Net& net);

/// The constant's name without what converters and quantizers add; nothing if it was made up.
std::optional<Parameter> own_name(const Operand& operand);

/// Whether TorchScript wrote the operand as a Constant node, which it does only for values that
/// depend on no parameter.
bool is_literal(const Binding& binding);

/// The name to give a new constant so that `bind` reads it back as this parameter.
std::string constant_name_for(const Parameter& parameter, const GraphFormat& format);

}  // namespace graphs

struct Graph {
  const graphs::GraphFormat* format;
  std::shared_ptr<const graphs::GraphFile> file;
  GraphInfo info;
  std::vector<graphs::Binding> bindings{};
  /// The gains and biases to add as new nodes. Each takes its values from the Model's tensor of the
  /// same name.
  std::vector<graphs::Insertion> insertions{};
  /// What the names of its tensors start with in a Model of several graphs.
  std::string prefix{};
  /// If the graph was opened as part of a folder: its path there, and the path of its config.json
  /// if that is not among the side files.
  std::filesystem::path place{};
  std::filesystem::path config_place{};
  /// The parameters and constants that the user says no folding has touched.
  std::optional<Pattern> not_folded{};
};

}  // namespace weightcast
