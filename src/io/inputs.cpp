#include "io/inputs.h"

#include <atomic>
#include <optional>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/files.h"
#include "io/input.h"
#include "io/output/output.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

/// Resolves the links among a path's folders, but not one at its end, which a write would replace.
fs::path entry_place(const fs::path& path) {
  return local_files().real_path(parent_of(path)) / path.filename();
}

bool names_same_entry(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return a == b || fs::equivalent(a, b, ignored);
}

/// What an output writes or deletes.
class ReplacedPlaces {
 public:
  explicit ReplacedPlaces(const Destination& destination) {
    for (const Destination::File& file : destination.files) places_.insert(entry_place(file.path));
    for (const fs::path& path : destination.superseded()) places_.insert(entry_place(path));
  }

  /// The replaced path that is `file` itself or the file that it links to, if there is one.
  std::optional<fs::path> place_of(const fs::path& file) const {
    for (const fs::path& place : {entry_place(file), local_files().real_path(file)}) {
      if (places_.contains(place)) return place;
    }
    return std::nullopt;
  }

 private:
  std::set<fs::path> places_;
};

std::uint64_t ambient_job_number() {
  const JobInputs* job = Ambient<JobInputs>::get();
  return job != nullptr ? job->number() : 0;
}

}  // namespace

class InputFile final : public FileSource, public std::enable_shared_from_this<InputFile> {
 public:
  InputFile(const fs::path& file, fs::path whole, Opened opened)
      : FileSource(file, opened), whole_(std::move(whole)) {}

  const fs::path& whole() const { return whole_; }
  bool was_opened_by(const JobInputs& job) const { return opener_ == job.number(); }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    JobInputs* const job = Ambient<JobInputs>::get();
    if (job != nullptr && last_reader_ != job->number()) {
      job->add(shared_from_this());
      last_reader_ = job->number();
    }
    FileSource::read_inside(offset, out);
  }

  fs::path whole_;
  std::uint64_t opener_ = ambient_job_number();
  mutable std::atomic<std::uint64_t> last_reader_ = 0;
};

SharedBytes open_input(const fs::path& file, const fs::path& whole, Opened opened) {
  return std::make_shared<InputFile>(file, whole, opened);
}

void spare(std::span<const fs::path> files) {
  if (JobInputs* job = Ambient<JobInputs>::get()) job->add_spared(files);
}

JobInputs::JobInputs()
    : ambient_(Ambient<JobInputs>::get() != nullptr ? Ambient<JobInputs>::get() : this) {
  static std::atomic<std::uint64_t> jobs = 0;
  number_ = ++jobs;
}

void JobInputs::add(std::shared_ptr<const InputFile> file) {
  const std::scoped_lock lock(mutex_);
  read_.insert(std::move(file));
}

void JobInputs::add_spared(std::span<const fs::path> files) {
  const std::scoped_lock lock(mutex_);
  spared_.insert(spared_.end(), files.begin(), files.end());
}

bool JobInputs::is_main(const InputFile& file, const Destination& destination) const {
  if (!destination.main_input) return false;
  const fs::path& main = *destination.main_input;
  // A model that the caller put together consists of the files that the caller opened.
  if (main.empty()) return !file.was_opened_by(*this);
  // A folder with an adapter for each component is opened one subfolder at a time.
  return names_same_entry(file.whole(), main) ||
         (is_folder(file.whole()) && names_same_entry(file.whole() / "..", main) &&
          names_same_entry(destination.folder, main));
}

void JobInputs::check(const Destination& destination) {
  const ReplacedPlaces replaced(destination);
  const fs::path folder =
      destination.folder.empty() ? fs::path() : local_files().real_path(destination.folder);
  const std::scoped_lock lock(mutex_);
  std::vector<fs::path> sides = spared_;
  std::set<fs::path> in_place;
  for (const auto& file : read_) {
    if (!is_main(*file, destination)) {
      sides.push_back(file->place());
      continue;
    }
    const std::optional<fs::path> place = replaced.place_of(file->place());
    // A model that goes into its own folder may get other file names.
    const bool is_at_stake =
        place || (!folder.empty() && lies_in(entry_place(file->place()), folder));
    if (is_at_stake && !file->is_in_place()) {
      fail<IoError>(
          "{} has changed since it was opened, and writing now would undo that change; run this "
          "job again",
          path_label(file->place()));
    }
    // A file of a main input that has a path may be replaced, even if a side input shares it.
    if (place && destination.main_input != fs::path()) in_place.insert(*place);
  }
  for (const fs::path& file : sides) {
    const std::optional<fs::path> place = replaced.place_of(file);
    if (place && !in_place.contains(*place)) {
      fail<UsageError>(
          "{} is an input of this job, and the output would replace it; choose another name",
          path_label(file));
    }
  }
}

}  // namespace weightcast::io
