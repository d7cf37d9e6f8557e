#pragma once

// Text tables for the commands' reports.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/inspect.h"

namespace weightcast::cli {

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

}  // namespace weightcast::cli
