// Aligns tables, and spells shares and durations.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "commands/reports/text.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

// One absurdly long name should not pad every other row.
constexpr std::size_t widest_column = 100;

}  // namespace

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (i + 1 < row.size() || alignments_.at(i) == '>') {
        widths[i] = std::clamp(row[i].size(), widths[i], widest_column);
      }
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += alignments_[i] == '>' ? fmt::format("{:>{}}  ", row[i], widths[i])
                                    : fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string type_table(const std::map<std::string, Tally>& types) {
  std::vector<std::pair<std::string, Tally>> rows(types.begin(), types.end());
  std::ranges::stable_sort(rows, std::greater{}, [](const auto& row) { return row.second.bytes; });
  Table table("<>>>");
  table.add({"type", "tensors", "parameters", "size"});
  for (const auto& [type, tally] : rows) {
    table.add(
        {type, with_commas(tally.tensors), with_commas(tally.parameters), size_text(tally.bytes)});
  }
  return table.text();
}

std::string percent_text(double share) { return fmt::format("{:.3g}%", 100 * share); }

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.3g} s", std::round(seconds * 100) / 100);
  const auto whole = static_cast<long long>(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace weightcast::commands
