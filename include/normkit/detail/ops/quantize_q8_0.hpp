// The sink of nk::quantize_q8_0: one scale for every 32 values.
#ifndef NORMKIT_OPS_QUANTIZE_Q8_0
#define NORMKIT_OPS_QUANTIZE_Q8_0
#include "normkit/detail/ops/quantizer.hpp"

NORMKIT_BEGIN_DETAIL
template <> inline constexpr int values_covered<BlockQ8_0> = sizeof BlockQ8_0::values;
template <> inline constexpr const char* format_name<BlockQ8_0> = "Q8_0";
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantize_q8_0.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// All scales are found before any is used, so that nothing waits for their divisions.
template <class Float>
NORMKIT_HOT void quantize(const Float* values, Index count, BlockQ8_0* blocks, Requests& requests) {
  using V = Vector<Float>;
  constexpr Index run = values_covered<BlockQ8_0>;
  static_assert(run == most_lanes);
  Float scales[tuning::scales_together + most_lanes], inverses[tuning::scales_together];
  for (Index first = 0; first < count; first += reduced_together) {
    const auto runs = lesser<Index>(count - first, reduced_together);
    Peaks<Float> peaks;
    for (Index k = 0; k < runs; ++k) peaks.set(k, lane_peaks(values + (first + k) * run, requests));
    store_peaks(peaks, runs, scales + first);
  }
  find_scales(scales, count, scales, inverses);
  float16 halves[tuning::scales_together];
  V::broadcast(0).store(scales + round_up(count, V::lanes));
  for (Index k = 0; k < count; k += Block<Float>::lanes)
    Block<Float>::load(scales + k).store(halves + k);
  for (Index k = 0; k < count; ++k) {
    round_to_int8(values + k * run, V::broadcast(inverses[k]), blocks[k].values, requests);
    // Last, as the block may lie over its values.
    std::memcpy(&blocks[k].scale, halves + k, sizeof(float16));
  }
}

template <class Real, class Float = float>
NORMKIT_NOINLINE void drain(const QuantizeBlocks<BlockQ8_0>& sink, Backend<Real>, const Tile& tile,
                            int) {
  constexpr Index run = values_covered<BlockQ8_0>, most = tuning::scales_together;
  Requests requests(tile);
  const Index together = lines_together(tile);
  const Index count = together * tile.lanes / run;
  for (Index line = 0; line < tile.lines; line += together) {
    Float* const values = in_buffer<Float, Real>(tile) + line * tile.pitch;
    const Outlet outlet(sink.block_at(tile, line), count, sink.blocks.streams(), values);
    for (Index k = 0; k < count; k += most)
      quantize(values + k * run, lesser(count - k, most), outlet.made + k, requests);
    outlet.send();
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
