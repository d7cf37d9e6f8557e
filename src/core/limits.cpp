#include "core/limits.h"

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::limits {
namespace {

constexpr std::uint64_t free_expansion = std::uint64_t{4} << 30;
constexpr std::uint64_t expansion_ratio = 100;

}  // namespace

void fail_past(std::uint64_t limit, std::string_view noun) {
  fail<FormatError>("impossible size: over the limit of {}", counted(limit, noun));
}

void check_expansion(std::uint64_t stored, std::uint64_t expanded) {
  if (expanded <= free_expansion || expanded / expansion_ratio <= stored) return;
  fail<FormatError>(
      "impossible size: {} would expand to {} (the limit is {}, or {} times what is stored)",
      size_text(stored), size_text(expanded), size_text(free_expansion), expansion_ratio);
}

}  // namespace weightcast::limits
