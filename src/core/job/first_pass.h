#pragma once

// Numbers that take a pass over a whole weight, such as its peak, as a small tensor. A source
// declares its first pass by listing such a tensor among its `inputs`. A job then runs the steps on
// all threads before it reads the source; any other read runs them on demand.

#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "core/float_source.h"
#include "core/job/in_order.h"

namespace weightcast {

/// How to compute the numbers. What a pass reads adds nothing to any loss.
struct FirstPass {
  /// What the steps read, so that the passes of those tensors run before this one.
  std::vector<Tensor> inputs;
  /// Fills `numbers`, which start as zeros, with the share of one step.
  std::function<void(std::size_t step, std::span<double> numbers, Workspace&)> measure;
  std::size_t steps = 1;
  /// Joins the shares number by number, starting from 0, in the order of the steps.
  std::function<double(double, double)> combine = std::plus();
  /// Turns the joined numbers into the final ones.
  std::function<void(std::span<double> numbers)> finish{};
};

/// The result of a pass as an F32 tensor.
Tensor measured(Shape shape, FirstPass pass);

class Measurement final : public FloatSource {
 public:
  Measurement(std::size_t count, FirstPass pass) : count_(count), pass_(std::move(pass)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override;
  std::vector<Tensor> inputs() const override { return pass_.inputs; }
  std::uint64_t grain() const override { return 0; }

  std::size_t steps() const { return pass_.steps; }
  std::uint64_t bytes() const { return count_ * sizeof(double); }
  bool is_done() const;

  /// Threads may run different steps at the same time.
  void run(std::size_t step, Workspace& workspace) const;

  /// Frees the numbers, unless they are too few to be worth another pass in a later job.
  void release() const;

 private:
  struct State {
    InOrder<std::vector<double>> shares;
    std::vector<double> numbers;
    bool is_done = false;
  };

  void finish_if_complete() const;

  std::size_t count_;
  FirstPass pass_;
  /// Recursive, since a read on demand runs the steps while other readers wait.
  mutable std::recursive_mutex mutex_;
  mutable State state_;
};

/// Whether this thread is running a step of a pass, so that what it reads will soon be read again.
bool is_in_first_pass();

/// The passes that reading `tensors` still needs, each after those that it needs itself.
std::vector<const Measurement*> passes_before(std::span<const Tensor> tensors);

}  // namespace weightcast
