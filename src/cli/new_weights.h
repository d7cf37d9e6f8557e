#pragma once

// The options that give a graph other weights, in `convert`, `run` and `generate`.

#include <string>
#include <vector>

#include "cli/parser.h"
#include "weightcast/open.h"

namespace weightcast::cli {

class NewWeights {
 public:
  void describe(Parser& parser);

  /// The value of --weights; empty if it was not given.
  const std::string& checkpoint() const { return checkpoint_; }

  /// Fills the graphs from the checkpoint, if one was given, which is opened with `reading`.
  Model put_into(Model graphs, const OpenOptions& reading, const std::vector<std::string>& exclude,
                 const Context& context) const;

 private:
  std::string checkpoint_;
  std::string exported_from_;
  std::vector<std::string> not_folded_;
};

}  // namespace weightcast::cli
