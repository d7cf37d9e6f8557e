#include "sharing/push_files.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/text/private_data.h"
#include "formats/table.h"
#include "io/confined.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/hidden.h"
#include "open/folders/file_names.h"
#include "sharing/path_filter.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Checks the contents as well as the name, since a stranger can give a link any name.
bool is_weight_file(const fs::path& file) {
  return parse_file_name(path_text(file.filename())) && io::state_of(file) &&
         format_by_content(head_of(*io::open_file(file))) != nullptr;
}

class PushedFileChooser {
 public:
  PushedFileChooser(const fs::path& folder, const PushOptions& options, Pushed& result)
      : folder_(folder),
        real_folder_(io::local_files().real_path(folder)),
        filter_(options.include, options.exclude),
        result_(result) {
    for (const std::string& glob : options.include) {
      includes_.push_back({std::min(glob.find_first_of("*?["), glob.size()), path_globs({glob})});
    }
  }

  std::vector<std::string> run(const Context& context) {
    walk("", true);
    if (chosen_.empty()) fail<UsageError>("{} has no file to upload", path_label(folder_));
    filter_.warn_of_unused(context);
    if (has_held_back_) {
      result_.notes.add(
          "hidden files, training state and files that usually hold secrets go only if --include "
          "names them");
    }
    return std::move(chosen_);
  }

 private:
  struct Include {
    /// How many characters come before its first wildcard.
    std::size_t spelled_out;
    Globs glob;
  };

  fs::path place_of(const std::string& path) const { return folder_ / path_from_text(path); }
  fs::path real_place_of(const std::string& path) const {
    return io::local_files().real_path(place_of(path));
  }

  /// `prefix` is empty or ends in a slash. No link to a folder is followed within another.
  void walk(const std::string& prefix, bool follows_links) {
    for (const std::string& name : names_in(prefix)) {
      if (name == ".git" || name == ".cache" || io::is_work_in_progress(name)) continue;
      const std::string path = prefix + name;
      if (io::type_of(place_of(path)) == fs::file_type::directory) {
        walk(path + "/", follows_links);
      } else if (follows_links && is_folder_to_enter(path)) {
        walk(path + "/", false);
      } else {
        consider(path);
      }
    }
  }

  /// A folder need not be readable if nothing in it would go.
  std::vector<std::string> names_in(const std::string& prefix) try {
    return io::list_folder(place_of(prefix));
  } catch (const IoError&) {
    if (prefix != "lost+found/" && !filter_.excludes(prefix) && !is_held_back(prefix)) throw;
    result_.left_out.push_back(prefix);
    return {};
  }

  /// A component or a tokenizer can be a link to a folder on another disk.
  bool is_folder_to_enter(const std::string& path) {
    return io::is_folder(place_of(path)) && !io::lies_in(real_folder_, real_place_of(path)) &&
           !filter_.excludes(path) && !is_held_back(path + "/");
  }

  bool is_held_back(const std::string& path) {
    auto found = private_data::private_file(path);
    // A link to a private file in the folder is private too, but --include names it by the link's
    // path.
    if (const fs::path real = real_place_of(path); !found && io::lies_in(real, real_folder_)) {
      found = private_data::private_file(path_text(real.lexically_relative(real_folder_)));
      if (found) found->offset = 0;
    }
    return found && std::ranges::none_of(includes_, [&](Include& include) {
             return include.spelled_out > found->offset && include.glob.match(path);
           });
  }

  void consider(const std::string& path) {
    const bool is_taken = filter_.takes(path) && !io::is_folder(place_of(path));
    if (is_taken && !is_held_back(path)) {
      check_link(path);
      chosen_.push_back(path);
    } else {
      has_held_back_ |= is_taken;
      result_.left_out.push_back(path);
    }
  }

  /// Throws at a link that leads out of the model's folder. As in `convert`, a link directly to
  /// weights may lead anywhere, and a pipeline's component counts as a folder of its own.
  void check_link(const std::string& path) {
    const fs::path file = place_of(path);
    const bool is_own_entry =
        io::lies_in(io::local_files().real_path(file.parent_path()), real_folder_);
    if (io::lies_in(real_place_of(path), real_folder_) || (is_own_entry && is_weight_file(file))) {
      return;
    }
    const fs::path top = place_of(path.substr(0, path.find('/')));
    const bool is_component = io::exists(folder_ / "model_index.json") && io::is_folder(top) &&
                              !model_file_under(top).empty();
    const fs::path& home = is_component ? top : folder_;
    io::ConfinedFiles(io::local_files(), home, model_file_under(home)).open(file);
  }

  /// The first weight file under the folder; empty if there is none.
  const fs::path& model_file_under(const fs::path& folder) {
    const auto [entry, is_new] = model_files_.try_emplace(folder);
    if (!is_new) return entry->second;
    for (const std::string& path : io::list_tree(folder)) {
      if (const fs::path file = folder / path_from_text(path); is_weight_file(file)) {
        return entry->second = file;
      }
    }
    return entry->second;
  }

  const fs::path& folder_;
  fs::path real_folder_;
  PathFilter filter_;
  Pushed& result_;
  std::vector<Include> includes_;
  std::map<fs::path, fs::path> model_files_;
  std::vector<std::string> chosen_;
  bool has_held_back_ = false;
};

}  // namespace

std::vector<std::string> files_to_push(const fs::path& folder, const PushOptions& options,
                                       Pushed& result, const Context& context) {
  return PushedFileChooser(folder, options, result).run(context);
}

}  // namespace weightcast
