#pragma once

// An opened ONNX file, and the edits that can be made to its tree of fields.

#include "formats/graph/graph_file.h"
#include "formats/onnx/fields.h"

namespace weightcast::onnx {

class Document final : public graphs::GraphFile {
 public:
  graphs::GraphLayout lay_out(const graphs::Edits& edits, const std::string& file_name,
                              bool in_one_file) const override;

  /// A copy of the model with the edits made.
  Field edited(const graphs::Edits& edits, Notes& notes) const;

  Field model;
};

/// Puts F32 wherever a message has F16 or BF16: in tensors, casts and declared types.
void widen(Field& message);

/// Filters the metadata and documentation of a message, and of those within it.
void filter_texts(Field& message, const graphs::TextFilter& keep);

}  // namespace weightcast::onnx
