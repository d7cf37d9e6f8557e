#include "kernels/kernels.h"

#include <cstdlib>
#include <vector>

#include "core/fail.h"
#include "core/text/text.h"
#include "kernels/plain/kernels.h"
#include "kernels/read_only/codecs.h"
#include "kernels/vector/kernels.h"

namespace weightcast::kernels {
namespace {

const KernelSet& choose() {
  const char* wanted = std::getenv("WEIGHTCAST_ISA");
  if (wanted == nullptr || *wanted == '\0') return available_kernels().front();
  std::vector<std::string_view> names;
  for (const KernelSet& set : available_kernels()) {
    if (set.name == lowercase(wanted)) return set;
    names.push_back(set.name);
  }
  fail<UsageError>("WEIGHTCAST_ISA is {}, but this processor offers: {}", quote(wanted),
                   fmt::join(names, ", "));
}

}  // namespace

Codec KernelSet::codec(DType dtype) const {
  const auto found = codecs.find(dtype);
  return found == codecs.end() ? Codec{} : found->second;
}

std::span<const KernelSet> available_kernels() {
  static const std::vector<KernelSet> sets = [] {
    std::vector<KernelSet> result = vector_kernels();
    result.push_back(plain_kernels());
    for (KernelSet& set : result) {
      set.codecs.merge(codebook_codecs());
      set.codecs.merge(microscaling_codecs());
    }
    return result;
  }();
  return sets;
}

const KernelSet& active_kernels() {
  static const KernelSet& set = choose();
  return set;
}

}  // namespace weightcast::kernels
