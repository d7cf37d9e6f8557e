#pragma once

// Keeps a job's output from destroying its inputs, which are recorded as the job reads them. Only
// the main input may be replaced, and only if no other job has changed it meanwhile.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "io/ambient.h"
#include "io/file_source.h"

namespace weightcast::io {

struct Destination;
class InputFile;

/// Opens a file that becomes an input of each job that reads it. `whole` is the path that the user
/// gave: the file itself, or the model that it is part of.
SharedBytes open_input(const std::filesystem::path& file, const std::filesystem::path& whole,
                       Opened opened = Opened::now);

/// Makes files side inputs of the ambient job, though they were opened before it began.
void spare(std::span<const std::filesystem::path> files);

/// Collects the inputs of one job, on this thread and in the tasks that it runs. A nested
/// `JobInputs` leaves the collecting to the outer one.
class JobInputs {
 public:
  JobInputs();

  std::uint64_t number() const { return number_; }

  void add(std::shared_ptr<const InputFile> file);
  void add_spared(std::span<const std::filesystem::path> files);

  /// Throws if writing there would replace a side input, or undo another job's edit.
  void check(const Destination& destination);

 private:
  bool is_main(const InputFile& file, const Destination& destination) const;

  std::uint64_t number_;
  std::mutex mutex_;
  std::set<std::shared_ptr<const InputFile>> read_;
  std::vector<std::filesystem::path> spared_;
  Ambient<JobInputs> ambient_;
};

}  // namespace weightcast::io
