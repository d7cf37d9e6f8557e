#pragma once

// Tells from names and shapes alone which weights of a model suffer most from quantizing.

#include <cstdint>
#include <string_view>

#include "families/roles.h"

namespace weightcast {

/// The bulk of a network is stacks of numbered blocks, which take quantizing well. The layers
/// around them are few, and an error in one of them reaches every block or every output.
class Structure {
 public:
  /// The model must outlive this.
  explicit Structure(const Model& model);

  /// True for layers outside the blocks, for embedders and refiners, and for narrow matrices such
  /// as routers. A model without blocks shows nothing, and so has no such weights.
  bool is_sensitive(const NamedTensor& entry, Role role) const;

 private:
  /// Whether some numbered module has several matrices.
  bool has_blocks_ = false;
  /// What stands before the block's number in the names of the stack with the most weights.
  std::string_view main_stack_;
  /// The longest that the shorter side of a matrix in a block gets.
  std::uint64_t width_ = 0;
};

}  // namespace weightcast
