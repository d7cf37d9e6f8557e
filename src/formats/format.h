#pragma once

// What a weight format must provide: a recogniser, a reader and, if it can be written, a layout.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/byte_source.h"
#include "weightcast/context.h"
#include "weightcast/model.h"
#include "weightcast/open.h"
#include "weightcast/plan.h"

namespace weightcast {

struct Input {
  SharedBytes bytes;
  std::string file_name;
  /// Opens another file of the same folder; null if there is none.
  std::function<SharedBytes(const std::string& name)> sibling;
  const OpenOptions& options;
  const Context& context;
  /// Also warn of what is harmless to weightcast but breaks the format's rules, and check sums.
  bool strict = false;
};

/// Throws `FormatError` if the model's tensors, which may share their bytes, are past the limits
/// for a file of this size.
void check_limits(const Model& model, const ByteSource& file);

/// Where a format puts a model's bytes. Writers compute this, and the executor does the writing.
struct Layout {
  std::vector<Piece> pieces;
  /// One for each of the model's tensors.
  std::vector<Placement> places;
  std::uint64_t bytes = 0;
  Notes notes;
  /// The shapes under which tensors are stored, where the true shape is only in the metadata.
  std::map<std::string, Shape> stored_shapes;

  /// These add to the end of the file.
  void append(std::string_view framing);
  Placement append(const Tensor& tensor);

  /// Puts bytes in front of all that is laid out so far.
  void prepend(std::string_view header);
};

/// What a writer needs to know beyond the tensors and metadata of its own file.
struct ShardInfo {
  /// The model that the file is a shard of, or else the file's own.
  const Model& whole;
  std::size_t shard = 0;
  std::size_t shards = 1;
  /// The name of the mix of types that was applied, if one was.
  std::string_view mix{};
  /// Whether ggml will read the file, and so refuse more than four dimensions.
  bool folds_ranks = false;
  /// Whether the file is checked against a target's rules, which makes general advice needless.
  bool is_checked = false;
};

enum class Sharding : std::uint8_t {
  none,
  indexed,         ///< A JSON index beside the shards maps tensors to files.
  self_described,  ///< Each shard knows its number.
};

struct Writer {
  bool (*holds)(DType dtype);
  Layout (*lay_out)(const Model& model, const ShardInfo& shard_info);
  /// The stem of the weight file in a transformers folder, and in a diffusers one.
  std::string_view stem = "model";
  std::string_view diffusers_stem = "diffusion_pytorch_model";
  Sharding sharding = Sharding::indexed;
  /// Whether the format's consumers understand the parts of an encoding.
  bool holds_encodings = false;
  bool holds_metadata_types = false;
  /// Whether the format's consumers need norms, biases and bare parameters in F32.
  bool wants_f32_parameters = false;
};

struct Format {
  std::string_view name;
  /// The first is the one given to files in a folder.
  std::vector<std::string_view> extensions;
  /// Whether a file that starts with `head` is of this format.
  bool (*recognises)(std::string_view head);
  Model (*read)(const Input& input);
  const Writer* writer = nullptr;
  /// Whether the format stores Linear weights as [in, out].
  bool has_paddle_layout = false;
};

}  // namespace weightcast
