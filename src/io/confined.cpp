#include "io/confined.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/file_kinds.h"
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

bool is_hidden_entry(const fs::path& path) { return path_text(path.filename()).starts_with('.'); }

bool is_pipeline_folder(const Files& files, const fs::path& folder) {
  return files.is_file(folder / "model_index.json");
}

/// A pipeline's component may be a stranger's link to any folder that has a weight file.
bool is_doubtful_component(const Files& files, const fs::path& folder, const fs::path& real) {
  const fs::path pipeline = folder.parent_path();
  const fs::path name = folder.filename();
  return !name.empty() && name != "." && name != ".." && is_pipeline_folder(files, pipeline) &&
         !lies_in(real, files.real_path(pipeline)) && real.filename() != name &&
         !is_part_of_a_model(files, real / "config.json");
}

/// Whether `real` ends with all of `place`, folders included. Only a tokenizer's folder may have
/// another name, since pipelines number them.
bool keeps_its_name(const fs::path& place, const fs::path& real) {
  return path_text(real).ends_with("/" + path_text(place)) ||
         (real.filename() == place.filename() &&
          local_files().is_file(real.parent_path() / "tokenizer_config.json"));
}

/// The folder in which `model_file` really is, if `folder` has most of what that holds. Mirroring
/// shows that the user made the links, since a stranger cannot know a private folder's names. The
/// home folder and those above `folder` are guessable, and so never count.
fs::path folder_mirrored_by(const Files& files, const fs::path& folder,
                            const fs::path& model_file) {
  const fs::path place = model_file.lexically_relative(folder);
  if (!lies_in(model_file, folder)) return {};
  fs::path other = files.real_path(model_file);
  for (auto depth = std::ranges::distance(place); depth > 0; --depth) other = other.parent_path();
  if (lies_in(files.real_path(folder), other) || lies_in(files.real_path(home_folder()), other)) {
    return {};
  }
  std::set<fs::path> mirrored;
  for (const std::string& name : files.list(folder)) {
    mirrored.insert({other / path_from_text(name), files.real_path(folder / path_from_text(name))});
  }
  std::vector<fs::path> entries = entries_of(other);
  std::erase_if(entries, is_hidden_entry);
  const auto is_mirrored = [&](const fs::path& entry) { return mirrored.contains(entry); };
  return 2 * std::ranges::count_if(entries, is_mirrored) > std::ssize(entries) ? other : fs::path();
}

}  // namespace

bool stays_in_folder(std::string_view name) {
  static const Pattern leaves(R"(^$|^[/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|$)|\x00)");
  return !leaves.found_in(name) && !path_from_text(name).has_root_path();
}

ConfinedFiles::ConfinedFiles(const Files& files, const fs::path& folder, const fs::path& model_file)
    : FilesView(files), folder_(folder.has_filename() ? folder : folder.parent_path()) {
  const fs::path own = files.real_path(folder_);
  if (is_doubtful_component(files, folder_, own)) return;
  allowed_ = {own};
  // Any program may have a config.json, so a link to one shows nothing by itself.
  if (files.is_file(model_file) && !lies_in(files.real_path(model_file), own) &&
      (model_file.extension() != ".json" || is_part_of_a_model(files, model_file))) {
    linked_stem_ = files.real_path(model_file).replace_extension();
    mirrored_ = folder_mirrored_by(files, folder_, model_file);
  }
  // The components of a pipeline may share files.
  if (is_pipeline_folder(files, own.parent_path())) allowed_.push_back(own.parent_path());
  for (fs::path above = own; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots") continue;
    // Allow the repository's blobs, and those that repositories share. Neither is resolved, since a
    // download could have "blobs" as a link of its own.
    const fs::path repository = above.parent_path();
    allowed_.push_back(repository / "blobs");
    allowed_.push_back(repository.parent_path() / "blobs");
  }
}

std::string ConfinedFiles::objection_to(const fs::path& path) const {
  const fs::path real = real_path(path);
  const fs::path place = path.lexically_relative(folder_);
  const auto holds_it = [&](const fs::path& folder) { return lies_in(real, folder); };
  // Older versions of huggingface_hub link to the cache's blobs from any folder that they download
  // to. Such a link is safe, since only someone who has a blob can know the hash that names it.
  static const Pattern cached(R"(/blobs/([0-9a-f]{40}|[0-9a-f]{64})(/\w+)?$)");
  const bool is_with_the_weights = fs::path(real).replace_extension() == linked_stem_ ||
                                   (!mirrored_.empty() && !is_hidden_entry(real) &&
                                    (real == mirrored_ / place || real.parent_path() == mirrored_));
  if (std::ranges::any_of(allowed_, holds_it) || cached.found_in(path_text(real)) ||
      is_with_the_weights ||
      (keeps_its_name(place, real) && is_part_of_a_model(local_files(), real)) ||
      environment(way_out) == "1") {
    return "";
  }
  return fmt::format(
      "{} leads by a link to {}, outside the model's folder, and that is not a model's file of the "
      "same name; if you made that link, set {}=1",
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
