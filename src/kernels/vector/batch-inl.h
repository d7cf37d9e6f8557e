// Encoders work on a batch of blocks, turned on its side so that each lane holds one group. A lane
// then does exactly what the plain twin does for that group, in the same order, and no step has to
// cross lanes.

constexpr std::size_t batch_elements = 1024;

template <typename Block, std::size_t Elements = batch_elements>
class Batch {
 public:
  static constexpr std::size_t blocks = Elements / Block::elements;
  static constexpr std::size_t groups = Elements / Block::group;

  /// One number for each group.
  struct alignas(64) PerGroup : std::array<float, groups> {};

  /// As many groups as there are lanes.
  struct Groups {
    const PerGroup* rows;
    std::size_t first;

    /// Weight i of each.
    HWY_INLINE Floats operator[](std::size_t i) const { return hn::Load(floats, &rows[i][first]); }
  };

  Batch() = default;
  HWY_INLINE explicit Batch(const float* weights) { load(weights); }

  HWY_INLINE void load(const float* weights) {
    for (std::size_t j = 0; j < groups; j += 4) {
      for (std::size_t i = 0; i < Block::group; i += 4) turn(weights + j * Block::group + i, i, j);
    }
  }

  HWY_INLINE Groups from(std::size_t first) const { return {rows_.data(), first}; }

  HWY_INLINE void set(std::size_t i, std::size_t first, Floats values) {
    hn::Store(values, floats, &rows_[i][first]);
  }

 private:
  /// Transposes weights i to i + 3 of groups j to j + 3.
  HWY_INLINE void turn(const float* corner, std::size_t i, std::size_t j) {
    constexpr hn::Full128<float> four;
    const auto a = hn::LoadU(four, corner);
    const auto b = hn::LoadU(four, corner + Block::group);
    const auto c = hn::LoadU(four, corner + 2 * Block::group);
    const auto d = hn::LoadU(four, corner + 3 * Block::group);
    const auto ac_front = hn::InterleaveLower(four, a, c);
    const auto ac_back = hn::InterleaveUpper(four, a, c);
    const auto bd_front = hn::InterleaveLower(four, b, d);
    const auto bd_back = hn::InterleaveUpper(four, b, d);
    hn::Store(hn::InterleaveLower(four, ac_front, bd_front), four, &rows_[i][j]);
    hn::Store(hn::InterleaveUpper(four, ac_front, bd_front), four, &rows_[i + 1][j]);
    hn::Store(hn::InterleaveLower(four, ac_back, bd_back), four, &rows_[i + 2][j]);
    hn::Store(hn::InterleaveUpper(four, ac_back, bd_back), four, &rows_[i + 3][j]);
  }

  std::array<PerGroup, Block::group> rows_;
};

template <typename Block>
using Groups = Batch<Block>::Groups;

template <typename Block>
using PerGroup = Batch<Block>::PerGroup;

template <typename Block>
HWY_INLINE Floats peak_of(Groups<Block> weights) {
  Floats peak = hn::Abs(weights[0]);
  for (std::size_t i = 1; i < Block::group; ++i) peak = hn::Max(peak, hn::Abs(weights[i]));
  return peak;
}

/// The first weight of the largest magnitude, with its sign.
template <typename Block>
HWY_INLINE Floats extreme_of(Groups<Block> weights) {
  Floats extreme = weights[0];
  Floats magnitude = hn::Abs(extreme);
  for (std::size_t i = 1; i < Block::group; ++i) {
    extreme = hn::IfThenElse(hn::Abs(weights[i]) > magnitude, weights[i], extreme);
    magnitude = hn::Max(magnitude, hn::Abs(weights[i]));
  }
  return extreme;
}

/// Rounds the batch, back in its own order, and packs the codes. `round(weights, j)` gives the
/// steps from the zero code for a vector of weights of group j.
template <typename Block, typename Round>
HWY_INLINE void round_and_pack(const float* weights, Block* blocks, const Round& round) {
  alignas(64) std::array<std::uint8_t, batch_elements> codes;
  for (std::size_t j = 0; j < Batch<Block>::groups; ++j) {
    for (std::size_t lane = 0; lane < Block::group; lane += lanes) {
      const std::size_t i = j * Block::group + lane;
      store_steps(round(load_floats(weights + i), j), Block::zero_code, &codes[i]);
    }
  }
  for (std::size_t b = 0; b < Batch<Block>::blocks; ++b) {
    put_codes(blocks[b], &codes[b * Block::elements]);
  }
}
