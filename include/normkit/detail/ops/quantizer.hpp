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

// Whole rows that follow one another count as one, so that narrow ones share their divisions.
NORMKIT_HOT Index lines_together(const Tile& tile) {
  return tile.groups.stride == 1 && tile.lanes == tile.width ? tile.lines : 1;
}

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
  return {blank, {operand_of(given.blocks)}};
}
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/ops/quantizer.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// A quantizer leaves memory idle. So it requests the next batch's x, half in each of its two
// passes, and its own next lines.
struct Requests {
  std::uintptr_t x, step;
  bool is_far;

  NORMKIT_HOT explicit Requests(const Tile& tile)
      : x(tile.next_x),
        step(static_cast<std::uintptr_t>(tile.x_bytes * most_lanes / 2)),
        is_far(tile.is_far) {}
  // For `most_lanes` values.
  template <class... Output> NORMKIT_HOT void in_pass(const Output*... output) {
    if (!is_tuned || step == 0) return;
    is_far ? prefetch(x) : prefetch<true>(x), x += step;
    (prefetch<true>(address_of(output, tuning::prefetch_bytes / 2)), ...);
  }
};

template <class Float> NORMKIT_NOINLINE void stream_bytes(void* to, const void* from, Index count) {
  constexpr Index step = Block<Float>::lanes * Index{sizeof(Float)};
  auto* const target = static_cast<char*>(to);
  const auto* const source = static_cast<const char*>(from);
  Index i = bytes_before_line(to);
  std::memcpy(target, source, static_cast<std::size_t>(i));
  for (; i + step <= count; i += step) {
    Block<Float>::load(static_cast<const Float*>(static_cast<const void*>(source + i)))
        .store(static_cast<Float*>(static_cast<void*>(target + i)), Whole{}, 0, true,
               Streaming::registers);
  }
  std::memcpy(target + i, source + i, static_cast<std::size_t>(count - i));
}

// A contiguous part of a quantizer's output. No store fills a cache line, so one that streams is
// `made` over the values that it comes from, which take more room, and is sent on from there.
template <class T, class Float> class Outlet {
 public:
  T* made;

  NORMKIT_HOT Outlet(T* to, Index count, bool streams, Float* values)
      : made(to), to_(to), bytes_(count * Index{sizeof(T)}) {
    if (NORMKIT_TARGET <= 128 || NORMKIT_LIKELY(!streams) || bytes_ <= tuning::seamed_line_bytes)
      return;
    made = static_cast<T*>(static_cast<void*>(values));
  }
  NORMKIT_HOT void send() const {
    if constexpr (NORMKIT_TARGET > 128) {
      if (NORMKIT_UNLIKELY(made != to_)) stream_bytes<Float>(to_, made, bytes_);
    }
  }

 private:
  T* to_;
  Index bytes_;
};

template <class Float> NORMKIT_HOT Vector<Float> lane_peaks(const Block<Float>& block) {
  return block.low.absolute().larger_magnitude(block.high.absolute());
}

// Of `most_lanes` values.
template <class Float>
NORMKIT_HOT Vector<Float> lane_peaks(const Float* values, Requests& requests) {
  using B = Block<Float>;
  requests.in_pass();
  Vector<Float> peaks = lane_peaks(B::load(values));
  NORMKIT_UNROLL
  for (int i = B::lanes; i < most_lanes; i += B::lanes)
    peaks = peaks.larger_magnitude(lane_peaks(B::load(values + i)));
  return peaks;
}

// The peaks of up to 16 runs, which share their reductions and divisions.
template <class Float> using Peaks = Reducer<Reduction::peak, Float>;

// Stores whole vectors, which it fills up with ones, or with the peak of a single run.
template <class Float>
NORMKIT_NOINLINE void store_peaks(Peaks<Float>& peaks, Index runs, Float* to) {
  using V = Vector<Float>;
  if (is_tuned && runs == 1) return reduce<Reduction::peak>(peaks.first_waiting()).store(to);
  for (; runs % V::lanes != 0; ++runs) peaks.set(runs, V::broadcast(1));
  for (int k = 0; k < runs; k += V::lanes) peaks.results(k).store(to + k);
}

// A scale that is zero, NaN or too small to invert gets the inverse 0, and so quantizes to zeros.
template <class Float>
NORMKIT_HOT void find_scales(const Float* peak, Index runs, Float* scale, Float* inverse) {
  using V = Vector<Float>;
  for (Index k = 0; k < runs; k += V::lanes) {
    V scales = V::load(peak + k) / V::broadcast(127);
    V inverses = V::broadcast(1) / scales;
    scales.store(scale + k), inverses.store(inverse + k);
    unsigned unusable = inverses.beyond(V::broadcast(largest<Float>));
    for (Index i = k; NORMKIT_UNLIKELY(unusable != 0); ++i, unusable >>= 1) {
      if ((unusable & 1U) != 0) inverse[i] = 0;
    }
  }
}

// Of `most_lanes` values.
template <bool ToEven = false, class Float>
NORMKIT_HOT void round_to_int8(const Float* values, Vector<Float> inverse, std::int8_t* to,
                               Requests& requests) {
  using V = Vector<Float>;
  requests.in_pass(to);
  V products[std::size_t{most_lanes / V::lanes}];
  NORMKIT_UNROLL
  for (int k = 0; k < most_lanes; k += V::lanes)
    products[k / V::lanes] = V::load(values + k) * inverse;
  store_int8<ToEven>(to, products);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
