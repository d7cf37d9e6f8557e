#pragma once

// Selects the files that `pull` and `push` transfer, by globs on their paths.

#include <string>
#include <string_view>
#include <vector>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "weightcast/context.h"

namespace weightcast {

/// As in huggingface_hub, a glob that ends in a slash takes all that is under it.
inline Globs path_globs(std::vector<std::string> globs) {
  for (std::string& glob : globs) {
    if (glob.ends_with('/')) glob += '*';
  }
  return Globs(globs);
}

/// --include and --exclude, on the paths of files.
class PathFilter {
 public:
  PathFilter(const std::vector<std::string>& include, const std::vector<std::string>& exclude)
      : takes_all_(include.empty()), include_(path_globs(include)), exclude_(path_globs(exclude)) {}

  bool excludes(std::string_view path) { return exclude_.match(path); }
  bool takes(std::string_view path) {
    return (include_.match(path) || takes_all_) && !excludes(path);
  }

  void warn_of_unused(const Context& context) const {
    for (const std::string& glob : include_.unused()) {
      context.warn("--include " + quote(glob) + " matches no file");
    }
  }

 private:
  bool takes_all_;
  Globs include_;
  Globs exclude_;
};

}  // namespace weightcast
