#include "runtime/find_library.h"

#include <optional>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "io/installed.h"

namespace weightcast::runtime {
namespace fs = std::filesystem;
namespace {

using Vet = std::function<void(const io::SharedLibrary&)>;

/// Tries places in turn, and records why each failed. Every `try_` does nothing once one has
/// worked.
class Search {
 public:
  Search(const Distribution& distribution, const Vet& vet) : wanted_(distribution), vet_(vet) {}

  void try_file(const fs::path& file) {
    if (found) return;
    try {
      io::SharedLibrary library(file);
      vet_(library);
      found = std::move(library);
    } catch (const Error& error) {
      std::string_view reason = error.what();
      if (const std::string lead = path_text(file) + ": "; reason.starts_with(lead)) {
        reason.remove_prefix(lead.size());
      }
      tried += fmt::format("\n  {}: {}{}", path_label(file), reason, cure_for(reason, file));
    }
  }

  void try_folder(const fs::path& folder) {
    if (found || !seen_.insert(folder).second) return;
    const std::vector<fs::path> files = io::libraries_in(folder, wanted_.library);
    if (files.empty()) tried += fmt::format("\n  {}: not there", path_label(folder));
    for (const fs::path& file : files) try_file(file);
  }

  void try_packages(const std::vector<fs::path>& folders) {
    for (const fs::path& folder : folders) try_folder(folder / wanted_.wheel_folder);
  }

  void try_environment(const fs::path& root) {
    if (root.empty()) return;
    try_packages(io::package_folders_in(root));
    try_folder(root / "lib");
  }

  std::optional<io::SharedLibrary> found;
  std::string tried;

 private:
  /// conda's builds need conda's C++ library, but the system's is loaded by then.
  static std::string cure_for(std::string_view reason, const fs::path& file) {
    const fs::path own = file.parent_path() / "libstdc++.so.6";
    if (reason.find("libstdc++") == std::string_view::npos || !io::exists(own)) return "";
    return fmt::format("; it needs its own C++ library, so set LD_PRELOAD={}", path_label(own));
  }

  const Distribution& wanted_;
  const Vet& vet_;
  std::set<fs::path> seen_;
};

}  // namespace

io::SharedLibrary find_library(const Distribution& distribution, const Vet& vet) {
  const auto variable = [](std::string_view name) {
    return path_from_text(io::environment(std::string(name)));
  };
  Search search(distribution, vet);
  const fs::path named = variable(distribution.variable);
  if (named.empty()) {
    search.try_environment(variable("VIRTUAL_ENV"));
    search.try_environment(variable("CONDA_PREFIX"));
    if (!search.found) search.try_packages(io::package_folders_of_python());
    for (const std::string& name : io::loader_names(distribution.library)) search.try_file(name);
  } else if (io::is_folder(named)) {
    search.try_folder(named);
  } else {
    search.try_file(fs::absolute(named));
  }
  if (search.found) return *search.found;
  fail<IoError>(
      "cannot load {}. Install it with 'pip install {}', or set {} to its library. Tried{}:{}",
      distribution.title, distribution.pip_package, distribution.variable,
      named.empty() ? "" : " only what that names", search.tried);
}

}  // namespace weightcast::runtime
