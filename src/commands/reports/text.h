#pragma once

// Text tables, and the parts that the verbs' reports for people are made of.

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/inspect.h"

namespace weightcast::commands {

/// Rows of text in aligned columns. Cells are made printable.
class Table {
 public:
  /// One character for each column: '<' to align it left, '>' to align it right.
  explicit Table(std::string_view alignments) : alignments_(alignments) {}

  /// A row may have fewer cells than there are columns. A last cell that is aligned left does not
  /// widen its column.
  void add(std::vector<std::string> cells);

  std::string text() const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

/// Count, parameters and size by type, largest first.
std::string type_table(const std::map<std::string, Tally>& types);

/// "7.13%", with three significant digits however small.
std::string percent_text(double share);

/// "1.25 s", "3 min 20 s".
std::string duration_text(double seconds);

/// The tensors as a tree of their dotted names, in which numbered blocks of the same shapes are
/// shown once.
std::string tensor_tree(std::span<const InspectedTensor> tensors);

/// A block for each graph, with its versions, inputs and outputs.
std::string graphs_text(const Export& exported);

/// Rows that describe adapters and merges.
void add_skipped(const std::vector<Skipped>& skipped, Table& table);
void add_merges(const std::vector<MergeReport>& merges, Table& table);
void add_description(const LoraDescription& lora, Table& table);

}  // namespace weightcast::commands
