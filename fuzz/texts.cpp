#include <algorithm>
#include <cstdlib>

#include "core/stored_tensor.h"
#include "diffusion/tokenizer.h"
#include "families/llamacpp/vocabulary.h"
#include "hub/address.h"
#include "memory_files.h"
#include "targets.h"

namespace weightcast::fuzz {

void use_tokenizer(std::string_view input) {
  const MemoryFiles files(input);
  Model pipeline;
  SideFiles side_files;
  for (const auto& [path, bytes] : files.all()) {
    pipeline.side_files.push_back({"tokenizer" / path.filename(), byte_tensor(bytes)});
    side_files.files.push_back({path.filename(), byte_tensor(bytes)});
  }
  attempt([&] {
    diffusion::Tokenizer tokenizer(pipeline, "tokenizer");
    tokenizer.add("<added>", {1, 2});
    tokenizer.encode("A photo of <added>'s 2 cafés! 猫 <|endoftext|>");
    tokenizer.encode(input.substr(input.size() - std::min<std::size_t>(input.size(), 64)));
  });
  attempt([&] {
    constexpr std::uint64_t rows = 600;
    llamacpp::tokenizer_files(llamacpp::tokenizer_metadata(side_files, Model(), rows, {}));
  });
}

void use_address(std::string_view input) {
  hub::Address address;
  if (!attempt([&] { address = hub::parse_address(input); })) return;
  // These become paths in the cache.
  for (const std::string& part : {address.owner, address.name, address.revision, address.path}) {
    const std::filesystem::path inside = ("cache" / std::filesystem::path(part)).lexically_normal();
    if (*inside.begin() != "cache") std::abort();
  }
  if (address.owner.empty()) return;
  // An address that weightcast prints must lead back to the same place.
  const hub::Address again = hub::parse_address(address.root());
  if (again.page() != address.page() || again.revision != address.revision) std::abort();
}

}  // namespace weightcast::fuzz
