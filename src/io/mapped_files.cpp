#include "io/mapped_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <typeinfo>
#include <utility>

#include "core/stored_tensor.h"
#include "io/descriptor.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

/// Null if the system refuses.
std::shared_ptr<std::byte> map_privately(const Descriptor& file, std::size_t size) {
  void* start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  // What is not in the page cache is then read in large pieces, and mapped as such.
  ::madvise(start, size, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(start), [size](std::byte* pages) { ::munmap(pages, size); }};
}

/// Asks for the last page alone: the system reads and maps the large piece around it, and asking
/// for every page takes a third as long as using them. False if the file could not supply it.
bool populate([[maybe_unused]] std::span<std::byte> bytes) {
#ifdef MADV_POPULATE_READ
  static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  std::byte* last = &bytes.back();
  last -= std::bit_cast<std::uintptr_t>(last) % page;
  if (::madvise(last, page, MADV_POPULATE_READ) != 0) return errno != EFAULT;
#endif
  return true;
}

/// Any other tensor is computed, and even its first block may take a pass over all of it.
bool is_stored(const Tensor& tensor) {
  static const Tensor sample = byte_tensor("");
  const TensorSource& stored = sample.source();
  const TensorSource& source = tensor.source();
  return typeid(source) == typeid(stored);
}

}  // namespace

/// A read into `block` shows where its bytes come from.
struct MappedFiles::Probe {
  std::array<std::byte, 1024> block{};
  std::shared_ptr<std::byte> place;
  std::uint64_t room = 0;
};

class MappedFiles::File final : public ByteSource {
 public:
  File(fs::path path, Descriptor file, std::uint64_t size, std::shared_ptr<Probe> probe)
      : path_(std::move(path)),
        file_(std::move(file)),
        size_(size),
        pages_(map_privately(file_, size)),
        probe_(std::move(probe)) {}

  std::uint64_t size() const override { return size_; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    if (pages_ && out.data() == probe_->block.data()) {
      probe_->place = {pages_, pages_.get() + offset};
      probe_->room = size_ - offset;
    } else if (!pages_ || out.data() != pages_.get() + offset || !populate(out)) {
      file_.read(offset, out, path_);
    }
  }

  fs::path path_;
  Descriptor file_;
  std::uint64_t size_;
  std::shared_ptr<std::byte> pages_;
  std::shared_ptr<Probe> probe_;
};

std::shared_ptr<MappedFiles::Probe> MappedFiles::new_probe() { return std::make_shared<Probe>(); }

SharedBytes MappedFiles::open(const fs::path& path) const {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return local_files().open(path);  // Which says what is wrong.
  }
  return std::make_shared<File>(path, std::move(file), status.st_size, probe_);
}

std::shared_ptr<std::byte> MappedFiles::claim(const Tensor& tensor) {
  if (tensor.elements() == 0 || !is_stored(tensor)) return nullptr;
  const DTypeInfo& type = info(tensor.dtype());
  Workspace workspace;
  tensor.read({0, type.block_elements}, probe_->block, workspace);
  std::shared_ptr<std::byte> place = std::exchange(probe_->place, nullptr);
  const std::size_t alignment = type.block_elements == 1 ? type.block_bytes : 1;
  if (!place || probe_->room < tensor.bytes() ||
      std::bit_cast<std::uintptr_t>(place.get()) % alignment != 0) {
    return nullptr;
  }
  const std::byte* end = place.get() + tensor.bytes();
  const auto next = claims_.upper_bound(place.get());
  if (next != claims_.end() && std::less()(next->second, end)) return nullptr;
  claims_.emplace(end, place.get());
  return place;
}

}  // namespace weightcast::io
