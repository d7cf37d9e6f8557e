#include "formats/openvino/survey.h"

#include <string_view>

#include "core/limits.h"

namespace weightcast::openvino {
namespace {

/// XML spends several times the bytes on a node that other formats do.
constexpr std::uint64_t largest_xml = 2 * limits::header_bytes;

}  // namespace

std::string surveyed_xml(const ByteSource& bytes) {
  limits::check(bytes.size(), largest_xml, "XML byte");
  std::string text = bytes.read_string(0, bytes.size());
  std::uint64_t items = 0;
  std::uint64_t constants = 0;
  // Comments and quotes can make this too low, so the tree's depth is checked again.
  std::uint64_t depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c != '<' && c != '=' && c != '/') continue;
    const char next = text[i + 1];
    if ((c == '<' && next == '/') || (c == '/' && next == '>')) {
      depth -= depth > 0 ? 1 : 0;
    } else if (c != '/') {
      limits::check(++items, limits::items, "XML item");
      if (c == '<' && next != '!' && next != '?') {
        limits::check(++depth, deepest_element, "nested element");
      } else if (c == '=' && std::string_view(text).substr(i).starts_with("=\"Const\"")) {
        limits::check(++constants, limits::tensors, "tensor");
      }
    }
  }
  return text;
}

}  // namespace weightcast::openvino
