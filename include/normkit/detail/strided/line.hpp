// The loops that sum and write one line of a tile, each with a short way for plain groups.
#ifndef NORMKIT_STRIDED_LINE
#define NORMKIT_STRIDED_LINE
#include "normkit/detail/rows/forward.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/line.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Groups for which Stats::are_plain holds. Only a pipeline that expects to be strided has loops for
// them.
template <class Groups> struct AsPlain {
  const Groups& groups;

  NORMKIT_HOT auto operator()(int which, Index i) const { return groups(which, i); }
};
template <class Groups> inline constexpr bool is_plain<AsPlain<Groups>> = true;
template <bool Plain, class Groups> using PlainIf =
    std::conditional_t<Plain, AsPlain<Groups>, const Groups&>;

// Into L1, which saves up to a fifth (Zen 5), unless the CPU would rather wait in L2 for what comes
// from memory. With AVX2 that test would cost more than either gains.
template <Index Lanes, bool Repeats = false, class P>
NORMKIT_HOT void request_line(P& p, Index i, bool is_far) {
  if (has_wide_registers && NORMKIT_UNLIKELY(is_far)) return request<Lanes>(p, i);
  request<Lanes, true>(p, i);
  if constexpr (Repeats) request_again<Lanes>(p.source, i);
}

template <class Terms, bool Strided, class Group, class Real>
NORMKIT_HOT void sum_group(const typename Terms::Input& input, const Group& group,
                           [[maybe_unused]] bool are_plain, Index width, LineSums<Real>& sums) {
  if constexpr (Strided) {
    if (NORMKIT_LIKELY(are_plain))
      return sum_line<Terms, Mode::any>(input, AsPlain<Group>{group}, width, sums, true);
  }
  sum_line<Terms, Mode::any>(input, group, width, sums, true);
}

template <class T> NORMKIT_HOT bool is_uniform(const T& parameter) {
  if constexpr (has_shape<T, Shape::parameter>) return parameter.repeats || !parameter.is_present();
  return true;
}

// Whether each line has one weight and one bias.
template <class P> NORMKIT_HOT bool has_uniform_lines(const P& p) {
  if constexpr (P::backward) return is_uniform(p.weight.values);
  if constexpr (!P::backward)
    return is_uniform(p.affine.weight.values) && is_uniform(p.affine.bias);
}

// Those of run-time types would gain too little for the code.
template <class P> inline constexpr bool has_steps = false;
template <class Kind, class... Ops> inline constexpr bool has_steps<Forward<Kind, Ops...>> =
    !Forward<Kind, Ops...>::is_stored && !Kind::has_any_floats;

// The places of a line's blocks.
template <class P, bool Split, bool Uniform> struct LineBlocks {
  using Real = typename P::Real;
  static constexpr auto streaming = has_steps<P> ? Streaming::try_widest : Streaming::try_pieces;

  Parameters<Real> of_all;

  NORMKIT_HOT explicit LineBlocks(const P& p [[maybe_unused]]) {
    if constexpr (Uniform) of_all.load(p, At<Real, Mode::any, Split>{0, {}});
  }
  template <class Count> NORMKIT_HOT auto at(Index i, Count count) const {
    using A = At<Real, Mode::any, Split, Count>;
    if constexpr (Uniform) return WithParameters<A>{{i, count, streaming}, of_all};
    if constexpr (!Uniform) return A{i, count, streaming};
  }
};

// Plain groups must have uniform lines. The operands that lie `ahead` of each block, if any,
// are requested. Lines across groups always have that, and are too short to be aligned.
template <bool IsAlong, bool Plain, class P, class Groups>
NORMKIT_HOT void write_line(P p, const Groups& given, const Tile& tile) {
  using Real = typename P::Real;
  const Index width = tile.lanes, ahead = tile.ahead;
  constexpr Index lanes = Block<Real>::lanes;
  LineBlocks<P, IsAlong && may_split<P> && !P::sums_parameters, Plain> blocks(p);
  PlainIf<Plain, Groups> groups{given};
  if constexpr (!is_tuned) {
    for (Index i = 0; i < width; i += lanes)
      write(p, groups, blocks.at(i, lanes_in<Real>(width - i)));
  } else {
    const bool shuns_pieces = has_steps<P> && width > tuning::long_row_width;  // as in pace_of
    Index part = !IsAlong ? 0 : shuns_pieces ? head_of(p) : aligning_head(p, width);
    for (Index i = 0, last = width - lanes;;) {
      if (NORMKIT_UNLIKELY(part > 0)) {
        request_seam(p, i, static_cast<int>(part));
        auto at = blocks.at(i, static_cast<int>(part));
        if (!IsAlong) at.streaming = Streaming::never;  // another strip writes what lies beyond
        write(p, groups, at);
      }
      for (i += part; i <= last; i += lanes) {
        if (!IsAlong || ahead != 0)
          request_line<lanes, IsAlong && Plain>(p, opaque(i) + ahead, tile.is_far);
        write(p, groups, blocks.at(i, Whole{}));
      }
      part = width - i;
      if (NORMKIT_LIKELY(part == 0)) return;
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
