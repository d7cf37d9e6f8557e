// ComfyUI's ConvRot rotation, one 4 x 4 factor at a time.

/// The factors whose four values lie within one vector: always that of stride 1, and with 16 lanes
/// also that of stride 4.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> rotate_within(Tag tag, hn::Vec<Tag> values) {
  const auto half = hn::Set(tag, 0.5F);
  auto opposite = hn::Reverse4(tag, values);
  auto pairs = values + opposite;
  values = (pairs + hn::Reverse2(tag, pairs)) * half - opposite;
  if constexpr (hn::MaxLanes(tag) == 16) {
    opposite = hn::ReverseBlocks(tag, values);
    pairs = values + opposite;
    values = (pairs + hn::SwapAdjacentBlocks(pairs)) * half - opposite;
  }
  return values;
}

/// The factor of a stride that is at least as long as a vector.
template <typename Tag>
HWY_INLINE void rotate_across(Tag tag, float* values, std::size_t count, std::size_t stride) {
  for (float* start = values; start < values + count; start += 4 * stride) {
    for (float* x = start; x < start + stride; x += hn::MaxLanes(tag)) {
      const auto a = hn::LoadU(tag, x);
      const auto b = hn::LoadU(tag, x + stride);
      const auto c = hn::LoadU(tag, x + 2 * stride);
      const auto d = hn::LoadU(tag, x + 3 * stride);
      const auto half_sum = ((a + d) + (b + c)) * hn::Set(tag, 0.5F);
      hn::StoreU(half_sum - d, tag, x);
      hn::StoreU(half_sum - c, tag, x + stride);
      hn::StoreU(half_sum - b, tag, x + 2 * stride);
      hn::StoreU(half_sum - a, tag, x + 3 * stride);
    }
  }
}

HWY_NOINLINE void rotate(const float* in, float* out, std::size_t count, std::size_t size) {
  if (size < 16) {
    plain::rotate(in, out, count, size);
    return;
  }
  for (std::size_t i = 0; i < count; i += lanes) {
    store_floats(rotate_within(floats, load_floats(in + i)), out + i);
  }
  if constexpr (lanes < 16) rotate_across(hn::Full128<float>(), out, count, 4);
  for (std::size_t stride = 16; stride < size; stride *= 4) {
    rotate_across(floats, out, count, stride);
  }
}
