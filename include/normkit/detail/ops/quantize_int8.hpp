// The sink of nk::quantize_int8: one scale for each row.
#ifndef NORMKIT_OPS_QUANTIZE_INT8
#define NORMKIT_OPS_QUANTIZE_INT8
#include "normkit/detail/ops/quantizer.hpp"

NORMKIT_BEGIN_DETAIL
template <class Real> struct QuantizeInt8 : Quantizer {
  static constexpr bool surveys = true;  // `scales` holds a wide row's peak until its last part

  Tensor<std::int8_t, Shape::like_x> values;
  Tensor<Real, Shape::per_group> scales;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass) {
    visitor(values, "y", later(pass, 1));
    visitor(scales, "scales", later(pass, 1));
  }
};

template <class Real, class Values, class Scales>
NORMKIT_INLINE QuantizeInt8<Real> sink_of(const Int8Sink<Values, Scales>& given) {
  static_assert(
      std::is_same_v<Held<Scales>, View<Real>>,
      "normkit: the scales of quantize_int8 must be writable and of the statistics' type.");
  return {{}, {operand_of(given.values)}, {operand_of(given.scales)}};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantize_int8.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Real, class Float = float>
NORMKIT_NOINLINE void drain(const QuantizeInt8<Real>& sink, Backend<Real>, const Tile& tile, int) {
  const Float* const y = in_buffer<Float, Real>(tile);
  const Index pitch = tile.pitch;
  const bool whole = tile.lanes == tile.width;
  for (Index line = 0; line < tile.lines; line += reduced_together) {
    const auto rows = lesser<Index>(tile.lines - line, reduced_together);
    const Float* const values = y + line * pitch;
    Real* const stored = sink.scales.line() + tile.groups[line];
    Scales<Float> scales;
    for (Index k = 0; k < rows; ++k) {
      const Real so_far =
          whole || (tile.is_survey && tile.first_element == 0) ? 0 : stored[k * tile.groups.stride];
      Vector<Float> earlier = Vector<Float>::broadcast(static_cast<Float>(so_far));
      scales.lanes.set(k, lane_peaks(values + k * pitch, tile.lanes).larger_magnitude(earlier));
    }
    scales.find(rows);
    const bool last = !tile.is_survey && tile.first_element + tile.lanes == tile.width;
    for (Index k = 0; k < rows; ++k) {
      stored[k * tile.groups.stride] = static_cast<Real>(last ? scales.scale[k] : scales.peak[k]);
      if (tile.is_survey) continue;
      round_to_int8(values + k * pitch, tile.lanes, scales.inverse[k],
                    sink.values.line() + (line + k) * sink.values.pitch, {tile, y});
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
