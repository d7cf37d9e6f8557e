#include "core/derived_tensors.h"
#include "core/strided_view.h"
#include "helpers.h"
#include "transforms/transpose.h"

namespace weightcast::test_support {
namespace {

using ::testing::ElementsAre;

Tensor counting(std::uint32_t count) {
  std::vector<std::uint32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return tensor_of(DType::U32, {count}, values);
}

std::uint32_t position_in_storage(const View& view, std::uint64_t element) {
  std::uint64_t position = view.offset;
  for (std::size_t k = view.shape.size(); k-- > 0; element /= view.shape[k]) {
    position += element % view.shape[k] * view.strides[k];
  }
  return static_cast<std::uint32_t>(position);
}

void expect_range(const Tensor& tensor, const View& view, Range range) {
  std::vector<std::uint32_t> values(range.count);
  Workspace workspace;
  tensor.read(range, std::as_writable_bytes(std::span(values)), workspace);
  for (std::uint64_t i = 0; i < range.count; ++i) {
    ASSERT_EQ(values[i], position_in_storage(view, range.first + i));
  }
}

TEST(Tensor, RefusesImpossibleShapesAndReads) {
  EXPECT_THAT([] { Tensor::from_bytes(DType::F32, {1ULL << 40, 0, 1ULL << 40}, {}); },
              FailsWith<FormatError>("overflows"));
  EXPECT_THAT([] { Tensor::from_bytes(DType::Q4_K, {100}, {}); },
              FailsWith<FormatError>("whole Q4_K blocks"));
  EXPECT_THAT([] { counting(6).reshaped({4}); },
              FailsWith<UsageError>("cannot reshape [6] to [4]"));
  Workspace workspace;
  std::vector<std::byte> buffer(8);
  EXPECT_THAT([&] { counting(6).read({5, 2}, buffer, workspace); },
              FailsWith<UsageError>("inside U32 [6]"));
  EXPECT_THAT([&] { counting(6).read({0, 3}, buffer, workspace); },
              FailsWith<UsageError>("do not fit"));
}

TEST(Model, KeepsOrderAndKnowsTies) {
  const Tensor shared = counting(4);
  Model model;
  model.add("z", shared);
  model.add("a", counting(4));
  model.add("m", shared);
  model.add("square", shared.reshaped({2, 2}));
  EXPECT_EQ(model.tensors()[0].name, "z");
  EXPECT_EQ(model.tensors()[1].tied_to, std::nullopt);
  EXPECT_EQ(model.tensors()[2].tied_to, "z");
  EXPECT_EQ(model.tensors()[3].tied_to, std::nullopt);
  EXPECT_THAT([&] { model.add("a", shared); }, FailsWith<FormatError>("two tensors are named 'a'"));
}

TEST(StridedView, GivesAnyRangeOfAnyView) {
  const Tensor storage = counting(1 << 22);
  const std::vector<std::uint64_t> strides{0, 1, 1, 2, 3, 7, 12, 100, 600, 5000, 70000};
  std::mt19937 random(3);
  for (int round = 0; round < 500; ++round) {
    View view{random() % 50};
    for (auto rank = random() % 5; rank > 0; --rank) {
      view.shape.push_back(1 + random() % 12);
      view.strides.push_back(strides[random() % strides.size()]);
    }
    const Tensor tensor = strided_view(storage, view);
    const std::uint64_t first = random() % tensor.elements();
    expect_range(tensor, view, {0, tensor.elements()});
    expect_range(tensor, view, {first, 1 + random() % (tensor.elements() - first)});
  }
}

TEST(StridedView, TransposesMoreThanItsBufferHolds) {
  const View view{0, {1501, 2003}, {1, 1501}};
  const Tensor tensor = strided_view(counting(1501 * 2003), view);
  expect_range(tensor, view, {0, tensor.elements()});
  expect_range(tensor, view, {777, 300000});
}

TEST(StridedView, RefusesViewsOutsideTheStorageAndBombs) {
  const auto view = [](const View& geometry) {
    return [=] { strided_view(counting(6), geometry); };
  };
  EXPECT_THAT(view({1, {2, 3}, {3, 1}}), FailsWith<FormatError>("outside its storage"));
  EXPECT_THAT(view({0, {3}, {1ULL << 63}}), FailsWith<FormatError>("impossible size"));
  EXPECT_THAT(view({0, {1 << 20, 1 << 20}, {0, 0}}), FailsWith<FormatError>("would expand"));
  EXPECT_THAT(view({0, {2, 3}, {1}}), FailsWith<FormatError>("does not go with"));
}

TEST(DerivedTensors, ReinterpretAndConcatenateAtAnyOffset) {
  const Tensor bytes = reinterpreted(
      tensor_of<std::uint32_t>(DType::U32, {2}, {0x03020100, 0x07060504}), DType::U8, {8});
  EXPECT_THAT(values_of<std::uint8_t>(strided_view(bytes, {3, {3}, {1}})), ElementsAre(3, 4, 5));
  const Tensor joined = concatenated({counting(2), counting(0), counting(3)}, {5});
  EXPECT_THAT(values_of<std::uint32_t>(strided_view(joined, {1, {3}, {1}})), ElementsAre(1, 0, 1));
}

TEST(Transpose, TwiceIsTheVeryTensor) {
  const Tensor matrix = counting(6).reshaped({2, 3});
  EXPECT_THAT(values_of<std::uint32_t>(transposed(matrix)), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(&transposed(transposed(matrix)).source(), &matrix.source());
}

TEST(Transpose, DecodesQuantizedBlocksFirst) {
  const Tensor packed = recode(random_tensor({3, 4096}), DType::Q4_K);
  const std::vector<float> rows = to_floats(packed);
  const Tensor turned = transposed(packed);
  const std::vector<float> some = to_floats(strided_view(turned, {301, {50}, {1}}));
  for (std::size_t i = 0; i < some.size(); ++i) {
    EXPECT_EQ(some[i], rows[(301 + i) % 3 * 4096 + (301 + i) / 3]);
  }
}

}  // namespace
}  // namespace weightcast::test_support
