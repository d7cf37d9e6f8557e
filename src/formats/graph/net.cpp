#include "formats/graph/net.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/text/text.h"

namespace weightcast::graphs {

std::string_view Node::text(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  return found == attributes.end() ? std::string_view() : found->second;
}

std::int64_t Node::integer(std::string_view attribute, std::int64_t otherwise) const {
  const std::vector<std::int64_t> numbers = integers_in(text(attribute));
  return numbers.empty() ? otherwise : numbers.front();
}

const Constant& Net::constant(std::size_t edge) const {
  const std::optional<Constant>& held = edges[edge].constant;
  if (!held) fail<FormatError>("{} is not a constant", quote(edges[edge].name));
  return *held;
}

std::size_t Net::add(Edge edge) {
  edges.push_back(std::move(edge));
  return edges.size() - 1;
}

std::size_t Net::add(Node node) {
  const std::size_t index = nodes.size();
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != none) edges[node.inputs[i]].uses.push_back({index, i});
  }
  for (const std::size_t output : node.outputs) {
    if (output != none) edges[output].producer = index;
  }
  nodes.push_back(std::move(node));
  return index;
}

void check_limits(const Net& net, std::uint64_t stored_bytes) {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  for (const Edge& edge : net.edges) {
    if (!edge.constant) continue;
    limits::check(++count, limits::tensors, "tensor");
    bytes = checked_add(bytes, edge.constant->stored.bytes());
  }
  limits::check_expansion(stored_bytes, bytes);
}

Unused unused_without(const Net& net, const std::set<Use>& cut) {
  Unused unused;
  std::map<std::size_t, std::size_t> lost_uses;
  std::set<Use> dropped = cut;
  std::vector<Use> pending(cut.begin(), cut.end());
  while (!pending.empty()) {
    const std::size_t index = net.nodes[pending.back().node].input(pending.back().input);
    pending.pop_back();
    if (index == none) continue;
    const Edge& edge = net.edges[index];
    if (++lost_uses[index] < edge.uses.size() || edge.is_output) continue;
    if (edge.producer == none) {
      if (edge.constant) unused.edges.insert(index);
      continue;
    }
    const Node& producer = net.nodes[edge.producer];
    if (producer.outputs.size() > 1) continue;
    unused.edges.insert(index);
    unused.nodes.insert(edge.producer);
    for (std::size_t i = 0; i < producer.inputs.size(); ++i) {
      if (dropped.insert({edge.producer, i}).second) pending.push_back({edge.producer, i});
    }
  }
  return unused;
}

std::vector<std::int64_t> integers_in(std::string_view text) {
  std::vector<std::int64_t> numbers;
  for (std::size_t at = text.find_first_not_of(", "); at != std::string_view::npos;
       at = text.find_first_not_of(", ", at)) {
    limits::check(numbers.size() + 1, limits::items, "number");
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), numbers.emplace_back());
    if (error != std::errc()) fail<FormatError>("{} should be whole numbers", quote(text));
    at = static_cast<std::size_t>(end - text.data());
  }
  return numbers;
}

std::string FreshNames::like(const std::string& name) {
  std::string fresh = name;
  while (!taken_.insert(fresh).second) fresh = fmt::format("{}::{}", name, ++last_number_[name]);
  return fresh;
}

}  // namespace weightcast::graphs
