// Magnitudes and errors of runs of F32 values.

HWY_NOINLINE float peak(const float* values, std::size_t count) {
  const Ints magnitude = all_bits(~f32_sign);
  Ints largest = hn::Zero(ints);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    largest = hn::Max(largest, hn::BitCast(ints, load_floats(values + i)) & magnitude);
  }
  std::array<float, lanes> rest{};
  std::copy_n(values + i, count - i, rest.data());
  largest = hn::Max(largest, hn::BitCast(ints, load_floats(rest.data())) & magnitude);
  return hn::GetLane(hn::BitCast(floats, hn::MaxOfLanes(ints, largest)));
}

HWY_NOINLINE Loss compare(const float* original, const float* other, std::size_t count) {
  if (count % LossSums::width != 0) return compare_one_by_one(original, other, count);

  // F64 sums neither overflow nor underflow, whatever F32 values go into them.
  constexpr hn::CappedTag<double, 8> doubles;
  constexpr hn::Rebind<float, decltype(doubles)> halves;
  constexpr std::size_t step = hn::MaxLanes(doubles);
  struct Partial {
    hn::Vec<decltype(doubles)> signal, error, worst;
  };
  // The braces avoid an implicit constructor, which GCC would not compile for NEON.
  std::array<Partial, LossSums::width / step> partials{};
  partials.fill({hn::Zero(doubles), hn::Zero(doubles), hn::Zero(doubles)});
  for (std::size_t i = 0; i < count;) {
    for (Partial& partial : partials) {
      const auto signal = hn::PromoteTo(doubles, hn::LoadU(halves, original + i));
      const auto error = hn::Abs(signal - hn::PromoteTo(doubles, hn::LoadU(halves, other + i)));
      partial.signal = partial.signal + signal * signal;
      partial.error = partial.error + error * error;
      partial.worst = hn::Max(partial.worst, error);
      i += step;
    }
  }

  LossSums sums;
  for (std::size_t k = 0; k < partials.size(); ++k) {
    hn::StoreU(partials[k].signal, doubles, &sums.signal[k * step]);
    hn::StoreU(partials[k].error, doubles, &sums.error[k * step]);
    hn::StoreU(partials[k].worst, doubles, &sums.worst[k * step]);
  }
  const Loss loss = sums.total();
  // Any NaN or infinity shows in the sum, and is rare enough to be sorted out slowly.
  return std::isfinite(loss.squared_error) ? loss : compare_one_by_one(original, other, count);
}
