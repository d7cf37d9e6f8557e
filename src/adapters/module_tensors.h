#pragma once

// Assembles the tensors of one adapter module into a change, checking that their shapes fit.

#include <map>
#include <optional>

#include "adapters/keys.h"

namespace weightcast::adapters {

/// The tensors of one module, by piece. Methods throw `FormatError` if the tensors do not fit each
/// other.
class ModuleTensors {
 public:
  void add(Piece piece, const Tensor& tensor);

  /// Each piece can be taken once, so that what nothing has used can be reported.
  std::optional<Tensor> take(Piece piece);
  bool has(Piece piece) const { return tensors_.contains(piece); }
  bool empty() const { return tensors_.empty(); }

  /// LoRA, LoHa or LoKr, with any Tucker core folded in; nothing if it is none of them.
  std::optional<Change> take_factors();

  std::optional<Magnitude> take_magnitude(const Shape& weight, bool is_embedding);

 private:
  Tensor need(Piece piece);
  Product take_product(Piece first, Piece second, std::optional<Piece> core);
  Kronecker::Factor take_factor(Piece whole, Piece first, Piece second, std::optional<Piece> core);

  std::map<Piece, Tensor> tensors_;
};

}  // namespace weightcast::adapters
