// The sink of nk::quantize_q8_0: one scale for every 32 values.
#ifndef NORMKIT_OPS_QUANTIZE_Q8_0
#define NORMKIT_OPS_QUANTIZE_Q8_0
#include "normkit/detail/ops/quantizer.hpp"
#include "normkit/detail/ops/sink.hpp"
#include "normkit/fusions.hpp"

NORMKIT_BEGIN_DETAIL
template <> inline constexpr int values_covered<BlockQ8_0> = sizeof BlockQ8_0::values;

struct QuantizeQ8_0 {
  static constexpr bool buffered = true;
  static constexpr bool surveys = false;
  static constexpr Index run = values_covered<BlockQ8_0>;

  Tensor<BlockQ8_0, Shape::per_group> blocks;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(blocks, "blocks", Pass::write);
  }
  static NORMKIT_INLINE void check(const Geometry& geometry) {
    check_last_axis(geometry);
    if (geometry.width % run == 0) return;
    fail(geometry.who, "x %s has width %" PRId64 ", but Q8_0 needs a multiple of %" PRId64,
         shape_text(*geometry.x).chars, geometry.width, run);
  }
};

template <class Real, class Blocks>
NORMKIT_INLINE QuantizeQ8_0 sink_of(const Q8Sink<Blocks>& given) {
  return {{operand_of(given.blocks)}};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantize_q8_0.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Float> void drain(const QuantizeQ8_0& sink, Backend<Float>, const Float* y,
                                  Index pitch, const Tile& tile) {
  constexpr Index run = QuantizeQ8_0::run;
  // Whole rows that follow one another count as one, so that narrow ones fill the 16 scales.
  const Index together = tile.groups.stride == 1 && tile.lanes == tile.width ? tile.lines : 1;
  for (Index line = 0; line < tile.lines; line += together) {
    const Float* values = y + line * pitch;
    BlockQ8_0* block =
        sink.blocks.line() + (tile.groups[line] * tile.width + tile.first_element) / run;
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
        round_to_int8(values, run, scales.inverse[k], block->values);
      }
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
