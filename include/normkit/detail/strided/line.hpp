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

template <class Terms, bool Strided, class Group, class Real>
NORMKIT_HOT void sum_group(const typename Terms::Input& input, const Group& group,
                           [[maybe_unused]] bool are_plain, Index width, LineSums<Real>& sums,
                           bool continues = false) {
  if constexpr (Strided) {
    if (NORMKIT_LIKELY(are_plain))
      return sum_line<Terms, Mode::any>(input, AsPlain<Group>{group}, width, sums, continues);
  }
  sum_line<Terms, Mode::any>(input, group, width, sums, continues);
}

// A block of a line whose weight and bias repeat, so that they are loaded once for all its blocks.
template <class Real, bool Split, class Count = Whole> struct InUniformLine
    : At<Real, Mode::any, Split, Count> {
  const Block<Real>&weight, &bias;
};
template <class Values, class Real, bool Split, class Count>
NORMKIT_HOT Block<Real> weight_at(const Weight<Values>&, InUniformLine<Real, Split, Count> at) {
  return at.weight;
}
template <class Bias, class Real, bool Split, class Count>
NORMKIT_HOT Block<Real> bias_at(const Bias&, InUniformLine<Real, Split, Count> at) {
  return at.bias;
}

template <class T> NORMKIT_HOT bool is_uniform(const T& parameter) {
  if constexpr (has_shape<T, Shape::parameter>) return parameter.repeats || !parameter.is_present();
  return true;
}

// Writes the blocks from i to `last` if the line's parameters repeat. Returns where it ended.
template <bool Split, class P, class Values, class Bias, class Groups>
NORMKIT_HOT Index write_uniform(P& p, const Weight<Values>& weights, const Bias& biases,
                                const Groups& groups, Index i, Index last, Index ahead) {
  using Real = typename P::Real;
  if (i > last || !is_uniform(weights.values) || !is_uniform(biases)) return i;
  const At<Real, Mode::any, Split> first{0, {}};
  Block<Real> weight = weight_at(weights, first), bias = bias_at(biases, first);
  do {
    if (ahead != 0) request<Block<Real>::lanes>(p, opaque(i) + ahead);
    write(p, AsPlain<Groups>{groups}, InUniformLine<Real, Split>{{i, {}, true}, weight, bias});
  } while ((i += Block<Real>::lanes) <= last);
  return i;
}

// With `ahead`, the operands that many elements further on are requested.
template <bool IsAlong, class P, class Groups>
NORMKIT_HOT void write_line(P p, const Groups& groups, [[maybe_unused]] bool are_plain, Index width,
                            Index ahead) {
  using Real = typename P::Real;
  constexpr Index lanes = Block<Real>::lanes;
  constexpr bool split = IsAlong && may_split<P> && !P::sums_parameters;
  if constexpr (!is_tuned) {
    for (Index i = 0; i < width; i += lanes)
      write(p, groups, At<Real, Mode::any, split, int>{i, lanes_in<Real>(width - i)});
  } else {
    Index part = aligning_head(p, width);
    request_seams(p, width);
    for (Index i = 0, last = width - lanes;;) {
      if (NORMKIT_UNLIKELY(part > 0))
        write(p, groups, At<Real, Mode::any, split, int>{i, static_cast<int>(part)});
      i += part;
      if constexpr (IsAlong && P::strided && P::backward) {
        if (are_plain) i = write_uniform<split>(p, p.weight, none, groups, i, last, ahead);
      } else if constexpr (IsAlong && P::strided) {
        if (are_plain)
          i = write_uniform<split>(p, p.affine.weight, p.affine.bias, groups, i, last, ahead);
      }
      for (; i <= last; i += lanes) {
        if (ahead != 0) request<lanes>(p, opaque(i) + ahead);
        write(p, groups, At<Real, Mode::any, split>{i, {}, true});
      }
      part = width - i;
      if (NORMKIT_LIKELY(part == 0)) return;
    }
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
