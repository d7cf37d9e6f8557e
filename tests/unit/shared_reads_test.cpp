// The executor's promises about reads: shared weights, bands and first passes.

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "core/job/bands.h"
#include "core/job/first_pass.h"
#include "helpers.h"
#include "kernels/numbers.h"
#include "transforms/rows.h"

namespace weightcast::test_support {
namespace {

/// Another tensor's values, with a call at each read.
class Watched final : public TensorSource {
 public:
  Watched(std::vector<Tensor> inputs, std::function<void(Range, Workspace&)> on_read)
      : inputs_(std::move(inputs)), on_read_(std::move(on_read)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    on_read_(range, workspace);
    inputs_[0].read(range, out, workspace);
  }
  std::vector<Tensor> inputs() const override { return inputs_; }

 private:
  std::vector<Tensor> inputs_;
  std::function<void(Range, Workspace&)> on_read_;
};

Tensor watched(const std::vector<Tensor>& inputs, std::function<void(Range, Workspace&)> on_read) {
  return {inputs[0].dtype(), inputs[0].shape(),
          std::make_shared<Watched>(inputs, std::move(on_read))};
}

/// Values whose reads need the result of `pass`.
Tensor needing(const Tensor& pass) {
  return watched({random_tensor({8, 256}), pass}, [pass](Range, Workspace& workspace) {
    float number = 0;
    kernels::read_floats(pass, 0, {&number, 1}, workspace);
  });
}

/// Lets threads wait for each other. The time limit only keeps a failing test from hanging.
class Meeting {
 public:
  bool arrive_and_wait_for(int count) {
    std::unique_lock lock(mutex_);
    ++arrived_;
    changed_.notify_all();
    return changed_.wait_for(lock, std::chrono::seconds(20), [&] { return arrived_ >= count; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
};

class SharedReads : public InFolder {
 protected:
  Tensor counted(const Shape& shape, unsigned seed) {
    return watched({random_tensor(shape, seed)},
                   [this](Range range, Workspace&) { elements_read += range.count; });
  }

  /// Expects the plans together to read `elements`, and to write what each does alone.
  void expect_one_read(std::vector<Plan> plans, std::uint64_t elements) {
    elements_read = 0;
    const std::vector<Summary> together = execute(plans, {.threads = 3});
    EXPECT_EQ(elements_read, elements);
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const std::string written = contents(plans[i].output);
      plans[i].force = true;
      EXPECT_NEAR(execute(plans[i]).total.relative_error(), together[i].total.relative_error(),
                  1e-9);
      EXPECT_TRUE(contents(plans[i].output) == written) << plans[i].output;
    }
  }

  std::atomic<std::uint64_t> elements_read = 0;
};

TEST_F(SharedReads, PlansOfOneModelReadEachWeightOnce) {
  Model model;
  model.add("a.weight", counted({700, 512}, 1));
  model.add("b.weight", counted({33, 256}, 2));
  expect_one_read({plan(model, folder / "a.gguf", {.type = "q8_0"}),
                   plan(model, folder / "b.pt", {.type = "bf16"}), plan(model, folder / "c.npz")},
                  700 * 512 + 33 * 256);
}

TEST_F(SharedReads, AReleaseReadsEachWeightOnceInAnyContainers) {
  // The kernels are built without ThreadSanitizer, which so cannot see the guard of their tables.
  recode(random_tensor({1, 256}), DType::Q4_K).read_all();
  Model model;
  model.add("blocks.0.proj.weight", counted({700, 768}, 1));
  // These rows fill no block, so planning reads them too, once, to see that they fit F16.
  model.add("blocks.1.proj.weight", counted({300, 250}, 2));
  const Release release =
      plan_release(model, folder / "m-{type}", {.type = "q8_0,q4_k_m,int8_convrot,w4a8"});
  EXPECT_EQ(elements_read, 300 * 250);
  EXPECT_EQ(release.plans.back().output, folder / "m-w4a8.safetensors");
  expect_one_read(release.plans, 700 * 768 + 300 * 250);
}

TEST_F(SharedReads, FusedAndSeparateWeightsAreReadOnce) {
  const Tensor q = counted({300, 512}, 1);
  const Tensor k = counted({270, 512}, 2);
  Model apart;
  apart.add("q.weight", q);
  apart.add("k.weight", k);
  Model fused;
  fused.add("kq.weight", join_rows({slice_rows(k, {135, 135}), slice_rows(k, {0, 135}), q}));
  Model swapped;
  swapped.add("kq.weight", join_rows({k, q}));
  expect_one_read({plan(swapped, folder / "a.pt", {.type = "f16"}),
                   plan(apart, folder / "b.gguf", {.type = "q8_0"})},
                  570 * 512);
  // A stretch that ends inside its weight may cost some reads, but never a byte of the result.
  execute(std::vector{plan(fused, folder / "c.pt"), plan(apart, folder / "d.pt")});
  EXPECT_EQ(open(folder / "c.pt").at("kq.weight").read_all(), fused.at("kq.weight").read_all());
}

TEST_F(SharedReads, AFailureInOnePlanLeavesNoFileOfAny) {
  Model model;
  model.add("a.weight", tensor_of(DType::F32, {1, 32}, std::vector<float>(32, 1e9F)));
  const std::vector plans{plan(model, folder / "a.safetensors", {.type = "bf16"}),
                          plan(model, folder / "b.safetensors", {.type = "f16"})};
  EXPECT_THAT([&] { execute(plans); }, FailsWith<ValueError>("overflow"));
  EXPECT_THAT(listing(), ::testing::IsEmpty());
}

TEST_F(SharedReads, AllPartsOfABandComeFromOneEncoding) {
  constexpr std::uint64_t rows = 700;
  std::atomic<std::uint64_t> rows_encoded = 0;
  // The first part holds each row's number, and the second each tile's.
  const std::vector<Tensor> parts =
      encode_in_bands({random_tensor({rows, 512})}, {{DType::I32, {rows}}, {DType::U8, {6}, 128}},
                      [&](Range band, std::span<const std::span<std::byte>> out, Workspace&) {
                        rows_encoded += band.count;
                        for (std::uint64_t i = 0; i < band.count; ++i) {
                          const auto row = static_cast<std::int32_t>(band.first + i);
                          std::memcpy(&out[0][4 * i], &row, 4);
                          out[1][i / 128] = static_cast<std::byte>(row / 128);
                        }
                      });
  Model model;
  model.add("rows", parts[0]);
  model.add("tiles", parts[1]);
  convert(model, folder / "out.pt");
  EXPECT_EQ(rows_encoded, rows);

  std::vector<std::int32_t> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (const Model& each : {model, open(folder / "out.pt")}) {
    EXPECT_EQ(values_of<std::int32_t>(each.at("rows")), numbers);
    EXPECT_THAT(values_of<std::uint8_t>(each.at("tiles")),
                ::testing::ElementsAre(0, 1, 2, 3, 4, 5));
  }
  EXPECT_THAT(values_of<std::int32_t>(slice_rows(parts[0], {383, 2})),
              ::testing::ElementsAre(383, 384));
}

TEST_F(SharedReads, AFirstPassLeavesOtherThreadsRunning) {
  Meeting meeting;
  const auto wait = [&](auto&&...) { EXPECT_TRUE(meeting.arrive_and_wait_for(2)); };
  const Tensor slow = measured({}, {{}, wait});
  Model model;
  for (const char* name : {"a", "b", "c"}) model.add(name, needing(slow));
  model.add("d", watched({random_tensor({4})}, wait));
  convert(model, folder / "out.safetensors", {}, {.threads = 2});
}

TEST_F(SharedReads, ThreadsShareTheStepsOfAFirstPass) {
  Meeting meeting;
  const auto step = [&](std::size_t index, std::span<double> numbers, Workspace&) {
    EXPECT_TRUE(meeting.arrive_and_wait_for(3));
    numbers[0] = static_cast<double>(index + 1);
  };
  Model model;
  model.add("sum", measured({}, {{}, step, 3}));
  convert(model, folder / "out.safetensors", {}, {.threads = 3});
  EXPECT_THAT(values_of<float>(open(folder / "out.safetensors").at("sum")),
              ::testing::ElementsAre(6));
}

TEST_F(SharedReads, ALargeResultIsFreedAndComputedAgainOnDemand) {
  int runs = 0;
  const Tensor large = measured({1 << 16}, {{}, [&](auto&&...) { ++runs; }});
  Model model;
  model.add("a", needing(large));
  model.add("b", needing(large));
  convert(model, folder / "out.safetensors");
  EXPECT_EQ(runs, 1);
  model.at("a").read_all();
  EXPECT_EQ(runs, 2);
}

TEST_F(SharedReads, AnErrorInAFirstPassNamesItsTensor) {
  Model model;
  model.add("a", needing(measured({}, {{}, [](auto&&...) { throw ValueError("no peak"); }, 5})));
  EXPECT_THAT([&] { convert(model, folder / "out.safetensors"); },
              FailsWith<ValueError>("tensor 'a': no peak"));
}

}  // namespace
}  // namespace weightcast::test_support
