#include "encodings/codes.h"

#include <fmt/format.h>

#include <map>

#include "helpers.h"

namespace weightcast::test_support {
namespace {

TEST(BitPacking, GivesTheBytesThatSdnqGaveAtEveryWidth) {
  const std::map<unsigned, std::string> recorded{
      {2, "ffab5a15"},
      {3, "bb9fb36a0ea9"},
      {4, "7bf36be26ad159c1"},
      {5, "db57d38f8bba36918d89"},
      {6, "bbf7f36be6a21ad651c9c501"},
      {7, "bb77b3efabe6221ad691cd894501"},
      {9, "bb3577ad3323ef9aab12668a2202de796bc1"},
      {10, "bb99778b3379ef66abc09a17560511f3cdc489a2"},
      {11, "bbd177b3338def6eab48662a220cdee5bc090add9850"},
      {12, "bb6177e333f5abd866da22ec9a4f56c111d389b645b801ca"},
      {13, "bbb177233395ef06ab1866ea223cde0d9adf569111a3cdb489a6"},
      {14, "bb3177e33355efc6ab7866ea229c9a7f56b111e3cd9489c645f8012a"},
      {15, "bb71776333d5efc6ab3866aa229cde8d9a7f56f111e3cdd489c64538012a"}};
  for (const auto& [bits, expected] : recorded) {
    std::vector<std::uint16_t> codes;
    for (std::uint64_t i = 1; i <= 16; ++i) codes.push_back((i * 2654435761 >> 13) % (1U << bits));
    const encodings::BitPacking packing(bits);
    std::vector<std::byte> bytes(std::size_t{2} * bits);
    packing.pack(codes, bytes.data());
    std::string hex;
    for (const std::byte byte : bytes) hex += fmt::format("{:02x}", std::to_integer<int>(byte));
    EXPECT_EQ(hex, expected) << bits;

    std::vector<std::uint16_t> unpacked(codes.size());
    packing.unpack(bytes.data(), unpacked);
    EXPECT_EQ(unpacked, codes) << bits;
  }
}

}  // namespace
}  // namespace weightcast::test_support
