// CRCs that are joined from reads in any order, against zlib's of the whole.

#include "io/zip/checked.h"

#include <zlib.h>

#include <algorithm>
#include <atomic>

#include "core/chunks.h"
#include "helpers.h"
#include "io/zip/crc.h"

namespace weightcast {
namespace {

using test_support::FailsWith;

/// Random bytes that count how many of them are read.
class CountingBytes final : public ByteSource {
 public:
  explicit CountingBytes(std::size_t size) : bytes(size) {
    std::ranges::generate(
        bytes, [random = std::mt19937(1)]() mutable { return static_cast<std::byte>(random()); });
  }

  std::uint64_t size() const override { return bytes.size(); }

  std::uint32_t zlib_crc(std::uint32_t start = 0) const {
    return static_cast<std::uint32_t>(
        ::crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
  }

  std::vector<std::byte> bytes;
  mutable std::atomic<std::uint64_t> served = 0;

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    served += out.size();
    std::memcpy(out.data(), bytes.data() + offset, out.size());
  }
};

TEST(Crc, IsZlibsAtEveryLength) {
  for (std::size_t size = 1; size < 400; ++size) {
    const CountingBytes source(size);
    ASSERT_EQ(io::continue_crc(0, source.bytes), source.zlib_crc()) << size;
    ASSERT_EQ(io::continue_crc(0xC0FFEE, source.bytes), source.zlib_crc(0xC0FFEE)) << size;
  }
}

class Checked : public ::testing::Test {
 protected:
  std::shared_ptr<CountingBytes> source = std::make_shared<CountingBytes>(100'001);
  SharedBytes member = std::make_shared<io::CheckedBytes>(source, source->zlib_crc(), "it");
};

TEST_F(Checked, ReadsInAnyOrderNeedNoSecondRead) {
  std::vector<Range> ranges = cut(source->size(), 5000);
  std::ranges::shuffle(ranges, std::mt19937(2));
  io::DeferredChecks checks;
  for (const Range range : ranges) member->read_string(range.first, range.count);
  checks.finish({});
  EXPECT_EQ(source->served, source->size());
}

TEST_F(Checked, OnlyWhatOverlappingReadsMissedIsReadAtTheEnd) {
  io::DeferredChecks checks;
  member->read_string(20'000, 10'000);
  member->read_string(10'000, 30'000);
  source->served = 0;
  checks.finish({});
  EXPECT_EQ(source->served, source->size() - 30'000);
}

TEST_F(Checked, DamageOutsideAReadIsFoundAtTheEnd) {
  source->bytes.back() ^= std::byte{1};
  io::DeferredChecks checks;
  member->read_string(0, 10);
  EXPECT_THAT([&] { checks.finish({}); }, FailsWith<FormatError>("CRC"));
}

TEST_F(Checked, OutsideAJobEveryReadOfDamagedBytesFails) {
  source->bytes.back() ^= std::byte{1};
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT([&] { member->read_string(0, 10); }, FailsWith<FormatError>("CRC"));
  }
}

}  // namespace
}  // namespace weightcast
