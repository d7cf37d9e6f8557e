#include "io/confined.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"
#include "io/disk.h"
#include "io/process.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr const char* way_out = "WEIGHTCAST_FOLLOW_LINKS";

class Unreadable final : public ByteSource {
 public:
  Unreadable(std::uint64_t size, std::string reason) : size_(size), reason_(std::move(reason)) {}

  std::uint64_t size() const override { return size_; }

 private:
  void read_inside(std::uint64_t /*offset*/, std::span<std::byte> /*out*/) const override {
    throw FormatError(reason_);
  }

  std::uint64_t size_;
  std::string reason_;
};

}  // namespace

bool stays_in_folder(std::string_view name) {
  static const Pattern leaves(R"(^$|^[/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|$)|\x00)");
  return !leaves.found_in(name) && !path_from_text(name).has_root_path();
}

ConfinedFiles::ConfinedFiles(const Files& files, const fs::path& folder, const fs::path& model_file)
    : FilesView(files) {
  const fs::path own = files.real_path(folder);
  allowed_ = {own};
  if (!model_file.empty()) allowed_.push_back(files.real_path(model_file).parent_path());
  // The components of a pipeline may share files.
  if (files.is_file(own.parent_path() / "model_index.json")) allowed_.push_back(own.parent_path());
  for (fs::path above = own; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots") continue;
    // Those of the repository, and those that repositories share. Neither is resolved, since a
    // download could have "blobs" as a link of its own.
    const fs::path repository = above.parent_path();
    allowed_.push_back(repository / "blobs");
    allowed_.push_back(repository.parent_path() / "blobs");
  }
}

std::string ConfinedFiles::objection_to(const fs::path& path) const {
  const fs::path real = real_path(path);
  const auto holds_it = [&](const fs::path& folder) { return lies_in(real, folder); };
  // Older versions of huggingface_hub made such links in any folder that they downloaded to.
  static const Pattern cached(R"(/models--[^/]+/blobs/[0-9a-f]{64}$)");
  if (std::ranges::any_of(allowed_, holds_it) || cached.found_in(path_text(real)) ||
      environment(way_out) == "1") {
    return "";
  }
  return fmt::format(
      "{} leads by a link to {}, outside the model's folder; if you made that link, set {}=1",
      path_label(path), path_label(real), way_out);
}

SharedBytes ConfinedFiles::open(const fs::path& path) const {
  if (const std::string objection = objection_to(path); !objection.empty()) {
    throw FormatError(objection);
  }
  return FilesView::open(path);
}

SharedBytes ConfinedFiles::open_lazily(const fs::path& path) const {
  SharedBytes bytes = FilesView::open_lazily(path);
  std::string objection = objection_to(path);
  if (objection.empty()) return bytes;
  return std::make_shared<Unreadable>(bytes->size(), std::move(objection));
}

}  // namespace weightcast::io
