#include "transforms/transpose.h"

#include <utility>

#include "core/fail.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "transforms/amended.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

/// Remembers its original, so that turning a matrix twice costs nothing.
class Transposition final : public TensorSource {
 public:
  explicit Transposition(Tensor original)
      : original_(std::move(original)),
        view_(strided_view(
            original_,
            {0, {original_.shape()[1], original_.shape()[0]}, {1, original_.shape()[1]}})) {}

  const Tensor& original() const { return original_; }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    view_.read(range, out, workspace);
  }
  std::vector<Tensor> inputs() const override { return {view_}; }
  std::string_view obstacle() const override { return original_.source().obstacle(); }

 private:
  Tensor original_;
  Tensor view_;
};

}  // namespace

Tensor transposed(const Tensor& matrix) {
  if (matrix.shape().size() != 2) {
    fail<UsageError>("{} is not a matrix", shape_text(matrix.shape()));
  }
  if (const auto amendment = amendment_of(matrix)) {
    return amended(transposed(amendment->original), transposed(amendment->values));
  }
  const Shape shape{matrix.shape()[1], matrix.shape()[0]};
  const auto* turned = dynamic_cast<const Transposition*>(&matrix.source());
  if (turned != nullptr && turned->original().shape() == shape) return turned->original();
  const Tensor elements =
      info(matrix.dtype()).kind == Kind::quantized ? recode(matrix, DType::F32) : matrix;
  return {elements.dtype(), shape, std::make_shared<Transposition>(elements)};
}

}  // namespace weightcast
