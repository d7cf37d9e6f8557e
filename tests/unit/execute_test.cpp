#include <atomic>
#include <thread>

#include "helpers.h"

namespace weightcast::test_support {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Zeros, with a call at each read.
class Spy final : public TensorSource {
 public:
  explicit Spy(std::function<void(Range)> on_read) : on_read_(std::move(on_read)) {}

  void read(Range range, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    on_read_(range);
    std::ranges::fill(out, std::byte{0});
  }

 private:
  std::function<void(Range)> on_read_;
};

Model spied_model(std::function<void(Range)> on_read) {
  Model model;
  model.add("a.weight",
            Tensor(DType::F32, {4096, 1024}, std::make_shared<Spy>(std::move(on_read))));
  return model;
}

using Execute = InFolder;

TEST_F(Execute, PlanningReadsAndWritesNothing) {
  const Model model = spied_model([](Range) { FAIL() << "the plan read a weight"; });
  const Plan planned = plan(model, folder / "out.gguf", {.type = "q4_k"});
  EXPECT_EQ(planned.tensors[0].tensor.bytes(), 4096 * 4 * 144);
  EXPECT_THAT(listing(), IsEmpty());
}

TEST_F(Execute, BytesAndErrorsDoNotDependOnThreads) {
  Model model;
  model.add("a.weight", random_tensor({1031, 512}));
  model.add("b.weight", random_tensor({700, 352}, 2));
  for (const auto& [name, type] :
       {std::pair("out.gguf", "q4_k_m"), {"out.pt", "fp8_scaled"}, {"out.npz", "f16"}}) {
    const ConvertOptions options{.type = type, .force = true};
    const Summary first = convert(model, folder / name, options, {.threads = 1});
    const std::string expected = contents(folder / name);
    for (const unsigned threads : {2, 3, 16}) {
      const Summary other = convert(model, folder / name, options, {.threads = threads});
      EXPECT_TRUE(contents(folder / name) == expected) << name;
      EXPECT_EQ(other.total.squared_error, first.total.squared_error);
    }
    EXPECT_NEAR(diff(model, open(folder / name)).total.relative_error(),
                first.total.relative_error(), 1e-12);
  }
}

TEST_F(Execute, TheEarliestFailureIsReportedAndTheOldFileSurvives) {
  write(folder / "out.gguf", "old");
  const Model model = spied_model([](Range range) {
    if (range.first == 0) std::this_thread::sleep_for(std::chrono::milliseconds(30));
    throw IoError("failed at " + std::to_string(range.first));
  });
  EXPECT_THAT([&] { convert(model, folder / "out.gguf", {.force = true}, {.threads = 4}); },
              FailsWith<IoError>("tensor 'a.weight': failed at 0"));
  EXPECT_EQ(contents(folder / "out.gguf"), "old");
  EXPECT_THAT(listing(), ElementsAre("out.gguf"));
}

TEST_F(Execute, CancellingLeavesNothing) {
  std::atomic<bool> started = false;
  const Model model = spied_model([&](Range) { started = true; });
  for (const char* name : {"out.safetensors", "out/"}) {
    started = false;
    EXPECT_THROW(convert(model, folder / name, {}, {.cancelled = [&] { return started.load(); }}),
                 Cancelled);
    EXPECT_THAT(listing(), IsEmpty());
  }
}

TEST_F(Execute, AFileThatAppearsMeanwhileIsNotReplaced) {
  const Model model = spied_model([&](Range range) {
    if (range.first == 0) write(folder / "out.gguf", "theirs");
  });
  EXPECT_THAT([&] { convert(model, folder / "out.gguf"); }, FailsWith<IoError>("already exists"));
  EXPECT_EQ(contents(folder / "out.gguf"), "theirs");
  EXPECT_THAT(listing(), ElementsAre("out.gguf"));
}

TEST_F(Execute, ProgressComesOnTheCallersThreadAndReachesTheTotal) {
  Progress last;
  const auto on_progress = [&, caller = std::this_thread::get_id()](const Progress& progress) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_GE(progress.done, last.done);
    last = progress;
  };
  convert(spied_model([](Range) {}), folder / "out.gguf", {},
          {.threads = 3, .on_progress = on_progress});
  EXPECT_EQ(last.done, 4096 * 1024 * 4);
  EXPECT_EQ(last.total, last.done);
}

TEST_F(Execute, AnInputThatShrinksIsAnError) {
  convert(spied_model([](Range) {}), folder / "in.safetensors");
  const Model model = open(folder / "in.safetensors");
  std::filesystem::resize_file(folder / "in.safetensors", 1 << 20);
  EXPECT_THAT([&] { convert(model, folder / "out.gguf"); },
              FailsWith<IoError>("changed while it was being read"));
  EXPECT_THAT(listing(), ElementsAre("in.safetensors"));
}

}  // namespace
}  // namespace weightcast::test_support
