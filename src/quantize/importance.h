#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "quantize/imatrix_file.h"
#include "quantize/type_choice.h"

namespace weightcast {

/// An importance matrix, matched to the tensors of one model. Its names may be those of either of
/// the family's namings, with a prefix more or less.
class Importance {
 public:
  /// With an empty path, nothing has any.
  Importance(const std::filesystem::path& path, const Model& model,
             const std::vector<TypeChoice>& choices, const Context& context);

  Importance(const Importance&) = delete;
  Importance& operator=(const Importance&) = delete;

  /// For the tensor at this index; empty if there is none.
  const std::vector<float>& of_columns(std::size_t tensor) const;

  /// The same for a matrix that is stored as [in, out]. That cannot guide the search, as all the
  /// weights of a block then meet one input.
  const std::vector<float>& of_rows(std::size_t tensor) const;

  /// Says what matched, in a note and in llama-quantize's metadata keys.
  void report(const std::vector<TypeChoice>& choices, Metadata& metadata,
              std::vector<std::string>& notes) const;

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

/// Whether the tensor will go through a quantizer, and not be copied or cast.
bool will_be_quantized(const Tensor& tensor, const TypeChoice& choice);

}  // namespace weightcast
