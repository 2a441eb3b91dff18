// What the quantized sinks share, with the rule of ggml's reference quantizer for int8 and Q8_0:
// scale = max |y| / 127, and q = y * (1 / scale) with halves rounded away from zero. These are
// templates only so that a program without quantization does not compile them.
#ifndef NORMKIT_OPS_QUANTIZER
#define NORMKIT_OPS_QUANTIZER
#include "normkit/detail/ops/sink.hpp"
#include "normkit/detail/simd/reduce.hpp"
#include "normkit/fusions.hpp"

NORMKIT_BEGIN_DETAIL
struct Quantizer {
  static constexpr int phases = 1;
  static constexpr bool surveys = false, pulls = false;

  static NORMKIT_INLINE void check(const Geometry& geometry) {
    check_last_axis(geometry, "a quantized output");
  }
  template <class Real, Mode> static NORMKIT_INLINE ToBuffer<float> until_buffer(const Tile& tile) {
    return to_buffer<float, Real>(tile);
  }
};

// A quantizer leaves memory idle. So it requests its own next lines, and the next batch's x.
struct Requests {
  std::uintptr_t x, values;
  std::uintptr_t x_bytes;

  NORMKIT_HOT Requests(const Tile& tile, const float* first)
      : x(tile.next_x),
        values(address_of(first)),
        x_bytes(static_cast<std::uintptr_t>(tile.x_bytes)) {}
  // For `most_lanes` values.
  NORMKIT_HOT void at(const float* value, const void* output) const {
    if (NORMKIT_LIKELY(x == 0)) return;
    const std::uintptr_t first = x + (address_of(value) - values) / sizeof(float) * x_bytes;
    prefetch(first), prefetch(first + most_lanes / 2 * x_bytes);
    prefetch(address_of(output, tuning::prefetch_bytes / 2));
  }
};

template <class Format> inline constexpr const char* format_name = nullptr;

// Into the blocks of one of ggml's formats.
template <class Format> struct QuantizeBlocks : Quantizer {
  static constexpr Index run = values_covered<Format>;

  Tensor<Format, Shape::per_group> blocks;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor, Pass pass) {
    visitor(blocks, "blocks", later(pass, 1));
  }
  static NORMKIT_INLINE void check(const Geometry& geometry) {
    Quantizer::check(geometry);
    if (geometry.width % run == 0) return;
    fail(geometry.who, "x %s has width %" PRId64 ", but %s needs a multiple of %" PRId64,
         shape_text(*geometry.x).chars, geometry.width, format_name<Format>, run);
  }
  NORMKIT_HOT Format* block_at(const Tile& tile, Index line) const {
    return blocks.line() + (tile.groups[line] * tile.width + tile.first_element) / run;
  }
};

template <class Real, class Blocks>
NORMKIT_INLINE QuantizeBlocks<ElementOf<Blocks>> sink_of(const Q8Sink<Blocks>& given) {
  return {{}, {operand_of(given.blocks)}};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantizer.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
template <class Float> NORMKIT_HOT Vector<Float> lane_peaks(const Block<Float>& block) {
  return block.low.absolute().larger_magnitude(block.high.absolute());
}

// `values` is padded to whole blocks.
template <class Float> NORMKIT_HOT Vector<Float> lane_peaks(const Float* values, Index count) {
  using B = Block<Float>;
  const Index last = (count - 1) & -B::lanes;
  B rest = B::load(values + last);
  if (count - last < B::lanes) rest = rest.first(static_cast<int>(count - last));
  Vector<Float> peaks = lane_peaks(rest);
  NORMKIT_UNROLL_4
  for (Index i = 0; i < last; i += B::lanes)
    peaks = peaks.larger_magnitude(lane_peaks(B::load(values + i)));
  return peaks;
}

// The scales of 16 runs, which share their reductions and divisions.
template <class Float> struct Scales {
  using V = Vector<Float>;

  Reducer<Reduction::peak, Float> lanes;
  Float peak[reduced_together], inverse[reduced_together];
  Float scale[reduced_together] = {};  // Q8_0 converts those beyond its runs too

  // A scale that is zero, NaN or too small to invert gets the inverse 0, and so quantizes to zeros.
  NORMKIT_HOT void find(Index runs) {
    for (Index k = runs; k % V::lanes != 0; ++k) lanes.set(k, V::broadcast(1));
    unsigned unusable = 0;
    for (int k = 0; k < runs; k += V::lanes) {
      lanes.results(k).store(peak + k);
      V scales = V::load(peak + k) / V::broadcast(127);
      V inverses = V::broadcast(1) / scales;
      scales.store(scale + k);
      inverses.store(inverse + k);
      unusable |= inverses.beyond(V::broadcast(largest<Float>)) << k;
    }
    for (int k = 0; unusable != 0; ++k, unusable >>= 1) {
      if ((unusable & 1U) != 0) inverse[k] = 0;
    }
  }
};

template <class Float> NORMKIT_HOT void round_to_int8(const Float* values, Index count,
                                                      Float inverse, std::int8_t* to,
                                                      Requests requests) {
  using V = Vector<Float>;
  V factor = V::broadcast(inverse);
  Index i = 0;
  for (; is_tuned && i + most_lanes <= count; i += most_lanes) {
    requests.at(values + i, to + i);
    V products[std::size_t{most_lanes / V::lanes}];
    NORMKIT_UNROLL
    for (int k = 0; k < most_lanes; k += V::lanes)
      products[k / V::lanes] = V::load(values + i + k) * factor;
    store_int8(to + i, products);
  }
  for (; i + V::lanes <= count; i += V::lanes) (V::load(values + i) * factor).store_int8(to + i);
  if (i == count) return;
  std::int8_t last[std::size_t{V::lanes}];
  (Block<Float>::load(values + i, static_cast<int>(count - i)).low * factor).store_int8(last);
  std::memcpy(to + i, last, static_cast<std::size_t>(count - i));
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
