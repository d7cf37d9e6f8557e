// Options that reach `transform` are applied or refused, and never ignored.

#include <gtest/gtest.h>

#include "weightcast/error.h"
#include "weightcast/load.h"

namespace weightcast {
namespace {

Model with_two_keys() {
  Model model;
  model.add("fc.weight", Tensor::from_bytes(DType::F32, {0}, {}));
  model.metadata = {{"author", std::string("someone")}, {"title", std::string("old")}};
  return model;
}

TEST(Transform, SetsAndUnsetsMetadata) {
  const Metadata changes{{"title", std::string("new")}};
  EXPECT_EQ(transform(with_two_keys(), {.set = changes, .unset = {"auth*"}}).metadata, changes);
}

TEST(Transform, RefusesWhatDescribesAFile) {
  EXPECT_THROW(transform(with_two_keys(), {.size = 1000}), UsageError);
  EXPECT_THROW(transform(with_two_keys(), {.target = "comfyui"}), UsageError);
}

}  // namespace
}  // namespace weightcast
