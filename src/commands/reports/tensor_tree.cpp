// Draws a model's tensors as a tree, in which numbered blocks of the same shapes appear once.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "commands/reports/text.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

constexpr int deepest = 32;

/// A tensor, and what is left of its name below some branch.
struct Leaf {
  std::string_view rest;
  const Tensor* tensor;
};

struct Branch {
  std::string label;
  std::vector<Leaf> leaves;
  std::vector<std::uint64_t> numbers{};  ///< Of the blocks that were folded into this one.
};

std::optional<std::uint64_t> block_number(std::string_view label) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), number);
  return error == std::errc() && end + 1 == label.data() + label.size() && *end == '.'
             ? std::optional(number)
             : std::nullopt;
}

/// Sorted numbers as ranges, such as "0-3,7".
std::string ranges_text(const std::vector<std::uint64_t>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? fmt::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

/// Groups leaves by the next component of their names, with its separator. Numbered blocks come
/// first, in order, and those with the same names and shapes inside are folded into one branch.
std::vector<Branch> branches_of(const std::vector<Leaf>& leaves, bool splits) {
  std::map<std::pair<std::uint64_t, std::string_view>, std::vector<Leaf>> groups;
  for (const Leaf& leaf : leaves) {
    const std::size_t end = splits ? leaf.rest.find_first_of("./") : std::string_view::npos;
    const bool is_last = end == std::string_view::npos || end + 1 == leaf.rest.size();
    const std::string_view label = is_last ? leaf.rest : leaf.rest.substr(0, end + 1);
    groups[{block_number(label).value_or(UINT64_MAX), label}].push_back(
        {leaf.rest.substr(label.size()), leaf.tensor});
  }

  std::vector<Branch> branches;
  std::map<std::set<std::pair<std::string_view, Shape>>, std::size_t> by_contents;
  for (auto& [key, members] : groups) {
    const auto& [number, label] = key;
    if (number == UINT64_MAX) {
      branches.push_back({std::string(label), std::move(members)});
      continue;
    }
    std::set<std::pair<std::string_view, Shape>> contents;
    for (const Leaf& leaf : members) contents.emplace(leaf.rest, leaf.tensor->shape());
    const auto [twin, is_new] = by_contents.try_emplace(std::move(contents), branches.size());
    if (is_new) branches.push_back({std::string(label), {}});
    Branch& branch = branches[twin->second];
    branch.leaves.insert(branch.leaves.end(), members.begin(), members.end());
    branch.numbers.push_back(number);
  }
  for (Branch& branch : branches) {
    if (branch.numbers.size() > 1) branch.label = "{" + ranges_text(branch.numbers) + "}.";
  }
  return branches;
}

void add_tensor_row(Table& table, const std::string& label, const std::vector<Leaf>& leaves) {
  std::set<std::string_view> types;
  for (const Leaf& leaf : leaves) types.insert(leaf.tensor->stored_type());
  table.add({label, fmt::to_string(fmt::join(types, "/")),
             shape_text(leaves.front().tensor->shape()),
             leaves.size() > 1 ? fmt::format("x{}", leaves.size()) : ""});
}

/// `lead` starts the row: the indent, and then the labels of the parents that have only one child.
void add_rows(Table& table, const Branch& branch, const std::string& lead, std::size_t indent,
              int depth) {
  std::vector<Leaf> below;
  std::vector<Leaf> here;
  for (const Leaf& leaf : branch.leaves) (leaf.rest.empty() ? here : below).push_back(leaf);
  const std::string label = lead + branch.label;
  if (!here.empty()) add_tensor_row(table, label.empty() ? "(no name)" : label, here);

  const std::vector<Branch> branches = branches_of(below, depth < deepest);
  if (branches.size() == 1) return add_rows(table, branches.front(), label, indent, depth + 1);
  if (!branches.empty() && !label.empty()) {
    table.add({label});
    indent += 2;
  }
  for (const Branch& child : branches) {
    add_rows(table, child, std::string(indent, ' '), indent, depth + 1);
  }
}

}  // namespace

std::string tensor_tree(std::span<const InspectedTensor> tensors) {
  Branch root;
  for (const InspectedTensor& entry : tensors) root.leaves.push_back({entry.name, &entry.tensor});
  Table table("<<<<");
  add_rows(table, root, "", 0, 0);
  return table.text();
}

}  // namespace weightcast::commands
