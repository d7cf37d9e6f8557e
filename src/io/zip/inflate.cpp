#include "io/zip/inflate.h"

#include <zlib.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/job/first_pass.h"
#include "core/once.h"
#include "core/text/text.h"
#include "io/output/hidden.h"
#include "io/output/staged_file.h"
#include "io/relay.h"

namespace weightcast::io {

class Spill {
 public:
  /// Sets `size` bytes aside and returns their offset. The file is made on first use.
  std::uint64_t reserve(std::uint64_t size) {
    const std::scoped_lock lock(mutex_);
    if (!file_) {
      std::error_code error;
      const auto folder = std::filesystem::temp_directory_path(error);
      if (error) fail<IoError>("inflating needs a temporary folder; set TMPDIR to one");
      sweep(folder);
      file_.emplace(folder, folder / "(a temporary file; TMPDIR chooses where)", 0);
    }
    return std::exchange(end_, checked_add(end_, size));
  }

  /// Only after `reserve`.
  StagedFile& file() { return *file_; }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  std::mutex mutex_;
  std::optional<StagedFile> file_;
  std::uint64_t end_ = 0;
};

namespace {

constexpr std::uint64_t step = std::uint64_t{128} << 10;
// No deflate stream expands further than this.
constexpr std::uint64_t highest_ratio = 1032;

/// Reads a raw deflate stream from its start.
class Inflater {
 public:
  explicit Inflater(const ByteSource& deflated) : deflated_(deflated) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { ::inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  void fill(std::span<std::byte> out) {
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill();
      const int status = ::inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) {
        fail<FormatError>("the compressed data is damaged: {}",
                          stream_.msg != nullptr ? stream_.msg : "it ends too early");
      }
    }
  }

 private:
  void refill() {
    input_ = deflated_.read_string(position_, std::min(step, deflated_.size() - position_));
    position_ += input_.size();
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  const ByteSource& deflated_;
  z_stream stream_{};
  std::string input_;
  std::uint64_t position_ = 0;
};

class InflatedSource final : public ByteSource {
 public:
  InflatedSource(SharedBytes deflated, std::uint64_t size, std::shared_ptr<Spill> spill)
      : deflated_(std::move(deflated)), size_(size), spill_(std::move(spill)) {}

  std::uint64_t size() const override { return size_; }
  std::vector<Tensor> passes() const override {
    return size_ > step ? std::vector{inflation_} : std::vector<Tensor>();
  }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > step) {
      const std::uint64_t start = spilled_at();
      return spill_->file().read(start + offset, out);
    }
    std::vector<std::byte> head(offset + out.size());
    Inflater(*deflated_).fill(head);
    std::ranges::copy(std::span(head).subspan(offset, out.size()), out.begin());
  }

  std::uint64_t spilled_at() const {
    return spilled_at_.get([&] { return inflate_all(); });
  }

  std::uint64_t inflate_all() const {
    const std::uint64_t start = spill_->reserve(size_);
    Inflater inflater(*deflated_);
    std::vector<std::byte> buffer;
    for (const Range range : cut(size_, step)) {
      AmbientContext::get().throw_if_cancelled();
      buffer.resize(range.count);
      inflater.fill(buffer);
      spill_->file().write(start + range.first, buffer);
    }
    return start;
  }

  SharedBytes deflated_;
  std::uint64_t size_;
  std::shared_ptr<Spill> spill_;
  Once<std::uint64_t> spilled_at_;
  Tensor inflation_ = measured({0}, {{}, [this](auto&&...) { spilled_at(); }});
};

}  // namespace

std::shared_ptr<Spill> make_spill() { return std::make_shared<Spill>(); }

SharedBytes inflated(SharedBytes deflated, std::uint64_t size, std::shared_ptr<Spill> spill) {
  if (size / highest_ratio > deflated->size()) {
    fail<FormatError>("impossible size: {} cannot inflate to {}", size_text(deflated->size()),
                      size_text(size));
  }
  return std::make_shared<InflatedSource>(std::move(deflated), size, std::move(spill));
}

}  // namespace weightcast::io
