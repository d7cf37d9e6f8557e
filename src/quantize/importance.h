#pragma once

// Matches the entries of an importance matrix to a model's tensors.

#include <cstddef>
#include <filesystem>
#include <vector>

#include "quantize/imatrix_file.h"
#include "quantize/type_choice.h"
#include "weightcast/notes.h"

namespace weightcast {

/// An importance matrix, matched to the tensors of one model. Its names may be in either of the
/// family's namings, and may have or lack a prefix.
class Importance {
 public:
  /// If `path` is empty, no tensor has any importance.
  Importance(const std::filesystem::path& path, const Recognition& recognition,
             const std::vector<TypeChoice>& choices, const Context& context);

  Importance(const Importance&) = delete;
  Importance& operator=(const Importance&) = delete;

  /// The importance of each column of the tensor at this index; empty if the file has none for it.
  const std::vector<float>& of_columns(std::size_t tensor) const;

  /// The importance of each row of a matrix that is stored as [in, out]. These values cannot guide
  /// the search, because all the weights of a block then meet the same input.
  const std::vector<float>& of_rows(std::size_t tensor) const;

  /// Says what matched, in a note and in llama-quantize's metadata keys.
  void report(const std::vector<TypeChoice>& choices, Metadata& metadata, Notes& notes) const;

 private:
  struct Match {
    const std::vector<float>* values = nullptr;
    bool is_of_rows = false;
  };

  std::filesystem::path path_;
  const Model& model_;
  ImatrixFile file_;
  std::vector<Match> matches_;
};

/// Whether the tensor will go through a quantizer that importance can guide.
bool will_be_quantized(const Tensor& tensor, const TypeChoice& choice);

}  // namespace weightcast
