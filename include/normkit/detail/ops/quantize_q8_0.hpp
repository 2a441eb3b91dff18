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
template <class Real, class Float = float>
NORMKIT_NOINLINE void drain(const QuantizeBlocks<BlockQ8_0>& sink, Backend<Real>, const Tile& tile,
                            int) {
  constexpr Index run = values_covered<BlockQ8_0>;
  const Requests requests(tile, in_buffer<Float, Real>(tile));
  // Whole rows that follow one another count as one, so that narrow ones fill the 16 scales.
  const Index together = tile.groups.stride == 1 && tile.lanes == tile.width ? tile.lines : 1;
  for (Index line = 0; line < tile.lines; line += together) {
    const Float* values = in_buffer<Float, Real>(tile) + line * tile.pitch;
    BlockQ8_0* block = sink.block_at(tile, line);
    for (Index left = together * tile.lanes / run; left > 0; left -= reduced_together) {
      const auto runs = lesser<Index>(left, reduced_together);
      Scales<Float> scales;
      for (Index k = 0; k < runs; ++k) scales.lanes.set(k, lane_peaks(values + k * run, run));
      scales.find(runs);
      float16 halves[most_lanes];
      for (int k = 0; k < reduced_together; k += Block<Float>::lanes) {
        auto low = Vector<Float>::load(scales.scale + k);
        constexpr int next = Vector<Float>::lanes % reduced_together;
        Block<Float>{low, Vector<Float>::load(scales.scale + k + next)}.store(halves + k);
      }
      for (Index k = 0; k < runs; ++k, values += run, ++block) {
        std::memcpy(&block->scale, halves + k, sizeof(float16));
        round_to_int8(values, run, scales.inverse[k], block->values, requests);
      }
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
