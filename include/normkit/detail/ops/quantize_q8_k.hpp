// The sink of nk::quantize_q8_k: 256 values that are scaled by the first of the largest, with its
// sign.
#ifndef NORMKIT_OPS_QUANTIZE_Q8_K
#define NORMKIT_OPS_QUANTIZE_Q8_K
#include "normkit/detail/ops/quantizer.hpp"

NORMKIT_BEGIN_DETAIL
template <> inline constexpr int values_covered<BlockQ8_K> = sizeof BlockQ8_K::values;
template <> inline constexpr const char* format_name<BlockQ8_K> = "Q8_K";
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantize_q8_k.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// That first value of the largest magnitude.
template <class Float> NORMKIT_HOT Float signed_peak(const Float* values) {
  using V = Vector<Float>;
  V peaks = V::broadcast(0), highest = peaks, lowest = peaks;
  NORMKIT_UNROLL_4
  for (int i = 0; i < values_covered<BlockQ8_K>; i += V::lanes) {
    V next = V::load(values + i);
    peaks = peaks.larger_magnitude(next.absolute()), highest = highest.larger(next),
    lowest = lowest.smaller(next);
  }
  const Float peak = reduce<Reduction::peak>(peaks).first_lane();
  // A lane that holds the peak is not below it.
  constexpr unsigned all = (1U << V::lanes) - 1;
  const bool above = V::broadcast(peak).beyond(highest) != all,
             below = V::broadcast(peak).beyond(lowest) != all;
  if (NORMKIT_LIKELY(above != below) || !is_finite(peak))
    return with_bits<Float>(with_bits<unsigned>(peak) | unsigned{below} << 31);
  while (beyond(peak, *values)) ++values;
  return *values;
}

template <class Float>
NORMKIT_HOT void quantize(const Float* values, Float peak, BlockQ8_K& block, Requests requests) {
  using V = Vector<Float>;
  using L = Lane<Float>;
  constexpr Index run = 16;
  if (NORMKIT_UNLIKELY(magnitude_bits(peak) == 0))
    return static_cast<void>(std::memset(&block, 0, sizeof block));
  const Float inverse = (L::broadcast(-127) / L::broadcast(peak)).first_lane();
  block.scale = (L::broadcast(1) / L::broadcast(inverse)).first_lane();
  if (NORMKIT_UNLIKELY(!is_finite(inverse) || !is_finite(peak))) {
    std::memset(block.values, 0, sizeof block.values);
    return static_cast<void>(std::memset(block.sums, 0, sizeof block.sums));
  }
  // Adding this rounds to even. No product lies beyond 127.5, so none needs a clamp.
  V rounder = V::broadcast(0x1.8p23F), factor = V::broadcast(inverse);
  Reducer<Reduction::sum, Float> lanes;
  for (Index i = 0; i < values_covered<BlockQ8_K>; i += most_lanes) {
    requests.at(values + i, block.values + i);
    V wholes[std::size_t{most_lanes / V::lanes}], sum = V::broadcast(0);
    NORMKIT_UNROLL
    for (int k = 0; k < most_lanes; k += V::lanes) {
      V whole = wholes[k / V::lanes] = (V::load(values + i + k) * factor + rounder) - rounder;
      sum = k % run == 0 ? whole : sum + whole;
      if ((k + V::lanes) % run == 0) lanes.set((i + k) / run, sum);
    }
    store_int8<true>(block.values + i, wholes);
  }
  Float sums[reduced_together];
  for (int k = 0; k < reduced_together; k += V::lanes) lanes.results(k).store(sums + k);
  for (int k = 0; k < reduced_together; ++k) block.sums[k] = static_cast<std::int16_t>(sums[k]);
}

// A block is quantized while the peak of the next is found.
template <class Real, class Float = float>
NORMKIT_NOINLINE void drain(const QuantizeBlocks<BlockQ8_K>& sink, Backend<Real>, const Tile& tile,
                            int) {
  constexpr Index run = values_covered<BlockQ8_K>;
  for (Index line = 0; line < tile.lines; ++line) {
    const Float* values = in_buffer<Float, Real>(tile) + line * tile.pitch;
    BlockQ8_K* block = sink.block_at(tile, line);
    Float peak = 0;
    for (Index i = -run; i < tile.lanes; i += run) {
      const Float next = i + run < tile.lanes ? signed_peak(values + i + run) : 0;
      if (i >= 0) quantize(values + i, peak, *block++, {tile, in_buffer<Float, Real>(tile)});
      peak = next;
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
