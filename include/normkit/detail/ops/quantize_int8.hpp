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
  return {blank, {operand_of(given.values)}, {operand_of(given.scales)}};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantize_int8.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Float> NORMKIT_HOT Vector<Float> row_peaks(const Float* values, Index count,
                                                           Vector<Float> peaks,
                                                           Requests& requests) {
  using B = Block<Float>;
  Index i = 0;
  for (; i + most_lanes <= count; i += most_lanes)
    peaks = peaks.larger_magnitude(lane_peaks(values + i, requests));
  for (; i < count; i += B::lanes)  // the buffer is padded
    peaks =
        peaks.larger_magnitude(lane_peaks(B::load(values + i).first(lanes_in<Float>(count - i))));
  return peaks;
}

template <class Float> NORMKIT_HOT void round_row(const Float* values, Index count, Float inverse,
                                                  std::int8_t* to, Requests& requests) {
  using V = Vector<Float>;
  V factor = V::broadcast(inverse);
  Index i = 0;
  for (; is_tuned && i + most_lanes <= count; i += most_lanes)
    round_to_int8(values + i, factor, to + i, requests);
  for (; i + V::lanes <= count; i += V::lanes) (V::load(values + i) * factor).store_int8(to + i);
  if (i == count) return;
  std::int8_t last[std::size_t{V::lanes}];
  (Block<Float>::load(values + i, static_cast<int>(count - i)).low * factor).store_int8(last);
  std::memcpy(to + i, last, static_cast<std::size_t>(count - i));
}

template <class Real, class Float = float>
NORMKIT_NOINLINE void drain(const QuantizeInt8<Real>& sink, Backend<Real>, const Tile& given, int) {
  using V = Vector<Float>;
  const Tile tile = given;
  Requests requests(tile);
  const bool is_first = tile.lanes == tile.width || (tile.is_survey && tile.first_element == 0),
             is_last = !tile.is_survey && tile.first_element + tile.lanes == tile.width;
  for (Index line = 0; line < tile.lines; line += reduced_together) {
    const auto rows = lesser<Index>(tile.lines - line, reduced_together);
    Float* const values = in_buffer<Float, Real>(tile) + line * tile.pitch;
    Real* const stored = sink.scales.line() + tile.groups[line];
    Peaks<Float> peaks;
    for (Index k = 0; k < rows; ++k) {
      V so_far = V::broadcast(is_first ? 0 : static_cast<Float>(stored[k * tile.groups.stride]));
      peaks.set(k, row_peaks(values + k * tile.pitch, tile.lanes, so_far, requests));
    }
    Float peak[reduced_together], scale[reduced_together], inverse[reduced_together];
    store_peaks(peaks, rows, peak);
    find_scales(peak, rows, scale, inverse);
    const auto output = sink.values;
    const bool streams =
        output.streams() && !tile.is_survey && (rows == 1 || output.pitch == tile.lanes);
    const Outlet outlet(output.line() + line * output.pitch, rows * tile.lanes, streams, values);
    for (Index k = 0; k < rows; ++k) {
      stored[k * tile.groups.stride] = static_cast<Real>(is_last ? scale[k] : peak[k]);
      if (tile.is_survey) continue;
      round_row(values + k * tile.pitch, tile.lanes, inverse[k], outlet.made + k * output.pitch,
                requests);
    }
    outlet.send();
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
