// The forward on contiguous rows: measure, estimate, write. A doubt leads to the second attempt.
#ifndef NORMKIT_ROWS_FORWARD
#define NORMKIT_ROWS_FORWARD
#include "normkit/detail/ops/affine.hpp"
#include "normkit/detail/ops/source.hpp"
#include "normkit/detail/rows/batches.hpp"

NORMKIT_BEGIN_DETAIL
template <class Kind, class SourceOp, class AffineOp, class SinkOp> struct Forward : Kind {
  static constexpr bool backward = false;
  static constexpr bool buffered = SinkOp::buffered;
  static constexpr bool surveys = SinkOp::surveys;
  static constexpr bool writes = !std::is_same_v<SinkOp, Store<None>>;
  static constexpr bool uses_stash = buffered || SourceOp::stashes;

  SourceOp source;
  AffineOp affine;
  SinkOp sink;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    source.visit(visitor);
    sink.visit(visitor);
    if constexpr (!SourceOp::stashes) visitor(source.kept, "sum", Pass::write);
    affine.visit(visitor);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    source.check(geometry);
    sink.check(geometry);
  }
  NORMKIT_INLINE const auto& main_output() const { return sink.y; }
  // The tensor whose order in memory the sums follow, so that y is that of a plain call on it.
  const Operand& key() const {
    if constexpr (!is_none<decltype(source.kept)> && !SourceOp::stashes) return source.kept;
    return source.x;
  }
  NORMKIT_INLINE auto writing_to(float* buffer, Index pitch) const {
    using ToBuffer = Store<Tensor<float, Shape::like_x>>;
    return Forward<Kind, SourceOp, AffineOp, ToBuffer>{
        {}, source, affine, {{operand_of(buffer, pitch)}}};
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/forward.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// x to d. A scale of 1 and a pivot of 0 would change no bit, and are left out where they are known.
template <bool Centred, class Group, class A>
NORMKIT_INLINE typename A::B deviation(const typename A::B& x, const Group& group, A at) {
  if constexpr (A::mode == Mode::any && Centred) {
    return at.in_use(
        fma(x, group(coefficient::scale, at.i), group(coefficient::minus_pivot, at.i)));
  } else if constexpr (A::mode == Mode::any) {
    return x * group(coefficient::scale, at.i);
  } else if constexpr (A::mode == Mode::rows && Centred) {
    return at.in_use(x + group(coefficient::minus_pivot, at.i));
  } else {
    return x;
  }
}

// x to n.
template <bool Centred, class Group, class A>
NORMKIT_INLINE typename A::B normalized(const typename A::B& x, const Group& group, A at) {
  typename A::B d = deviation<Centred>(x, group, at);
  if constexpr (Centred)
    return fma(d, group(coefficient::slope, at.i), group(coefficient::shift, at.i));
  return d * group(coefficient::slope, at.i);
}

template <class RealType, bool Centred, class SourceOp> struct Measure {
  using Real = RealType;
  using Input = SourceOp;
  static constexpr bool centred = Centred;
  static constexpr bool keeps = !is_none<decltype(SourceOp::kept)>;
  static constexpr Pass pass = Pass::measure;

  template <class Group, class A>
  static NORMKIT_INLINE void add(const Input& source, const Group& group, A at,
                                 Block<Real>& squares, Block<Real>& values) {
    constexpr bool is_first = A::mode == Mode::plain || (A::mode == Mode::rows && !Centred);
    constexpr Kept kept = is_first ? Kept::not_yet : Kept::unknown;
    Block<Real> d = deviation<Centred>(read<kept>(source, at), group, at);
    squares = fma(d, d, squares);
    if constexpr (Centred) values = values + d;
  }
};

template <class P> using MeasureOf = Measure<typename P::Real, P::centred, decltype(P::source)>;

template <class Kind, class... Ops, class Group, class A>
NORMKIT_INLINE void write(const Forward<Kind, Ops...>& p, const Group& group, A at) {
  constexpr Kept kept = A::mode == Mode::any ? Kept::unknown : Kept::already;
  typename A::B x = read<kept>(p.source, at);
  typename A::B y = apply(p.affine, normalized<Kind::centred>(x, group, at), at);
  keep(p.source, x, at);
  at.store(p.sink.y, y);
}

// All rows in batches, or those from the `doubtful` one on, which has been measured.
template <class P, class Real>
NORMKIT_NOINLINE void forward_batches(const P& p, const Job<Real>& job, const GroupRange& groups,
                                      Index doubtful = -1) {
  static constexpr RowKernels<Real> kernels{
      &sum_rows<MeasureOf<P>, Real>, nullptr, &write_tile<Mode::rows, false, P, RowStats<Real>>,
      sizeof *p.source.x.at(0, 0), !decltype(P::source)::stashes};
  Batches<P::centred, Real> batches(&p, kernels, job, p.source.x.pitch);
  doubtful < 0 ? batches.forward(groups) : batches.forward_after_doubt(groups, doubtful);
}

// From a plain row's sums to its coefficients. Returns false on a doubt.
template <bool Centred, class Real>
NORMKIT_INLINE bool finish_plain(const Job<Real>& job, const Sums<Real>& sums, Index index,
                                 OneGroup<Real, 2>& group) {
  Estimate<Real> e = estimate<Centred>(job, sums.products, sums.values);
  if (NORMKIT_UNLIKELY((e.off_centre | e.out_of_range) != 0)) return false;
  if (NORMKIT_UNLIKELY(job.rstd != nullptr)) job.rstd[index] = e.slope.first_lane();
  if (Centred && NORMKIT_UNLIKELY(job.mean != nullptr)) job.mean[index] = e.offset.first_lane();
  group.of[coefficient::slope] = e.slope;
  group.of[coefficient::shift] = e.shift;
  return true;
}

// Wide rows: one loop measures a row and writes the one before it. The sums run from a
// row's first element, so that its address cannot change them; only the writing is aligned.
template <class P, class Real> NORMKIT_NOINLINE void forward_wide_rows(const P& given,
                                                                       const Job<Real>& job,
                                                                       const GroupRange& groups) {
  using Sum = ChunkSum<MeasureOf<P>, Mode::plain>;
  constexpr bool split = may_split<P>;
  constexpr Index lanes = Block<Real>::lanes;
  P p = given;
  const Index width = job.width;
  Vector<Real> zero = Vector<Real>::broadcast(0);
  OneGroup<Real, 2> group{{zero, zero}};
  for (Index row = 0;; ++row) {
    const bool measures = row < groups.count;
    const bool writes = row > 0;
    const Index head = writes ? head_of(p, row - 1, width) : 0;
    const Index steps_end = (width - head) & -Sum::step;
    Sums<Real> total{zero, zero}, error{zero, zero};
    for (Index start = 0; start < width; start += Sum::chunk) {
      Sum sum;
      sum.clear();
      Index i = start;
      for (const Index end = lesser(start + Sum::chunk, steps_end); i < end; i += Sum::step) {
        if (NORMKIT_LIKELY(measures)) sum.add_step(p.source, none, row, i);
        if (NORMKIT_UNLIKELY(!writes)) continue;
        NORMKIT_UNROLL
        for (Index k = 0; k < Sum::step; k += lanes) {
          write(p, group, At<Real, Mode::plain, split, Whole>{row - 1, head + i + k, {}});
        }
      }
      if (!measures) continue;
      carry_chunk<P::centred>(sum.finish(p.source, none, row, i, lesser(start + Sum::chunk, width)),
                              total, error);
    }
    // The last blocks, and then the head.
    for (Index i = head + steps_end, end = width; writes && NORMKIT_UNLIKELY(steps_end < width);
         i += lanes) {
      if (i >= end && (end == head || head == 0)) break;
      if (i >= end) i = 0, end = head;
      write(p, group, At<Real, Mode::plain, split, int>{row - 1, i, lanes_in<Real>(end - i)});
    }
    if (!measures) return;
    if (!finish_plain<P::centred>(job, total, groups[row], group))
      return forward_batches(given, job, groups, row);
  }
}

// The kernel of a dense call. One token goes straight down, as its code is as cold as its data.
template <class Kind, class... Ops, class Real>
NORMKIT_NOINLINE void run_rows(const Forward<Kind, Ops...>& given, const Job<Real>& job,
                               const GroupRange& groups) {
  using P = Forward<Kind, Ops...>;
  if constexpr (decltype(P::source)::stashes) {
    alignas(tuning::cache_line) Real stash[tuning::stash_elements];
    P p = given;
    p.source.kept = {operand_of(+stash, round_up(job.width, most_lanes))};
    forward_batches(p, job, groups);
  } else if constexpr (P::buffered) {
    forward_batches(given, job, groups);
  } else if (NORMKIT_UNLIKELY(groups.count > 1)) {
    if (job.width > tuning::narrow_row && !given.sink.y.streams)
      return forward_wide_rows(given, job, groups);
    forward_batches(given, job, groups);
  } else {
    using Sum = ChunkSum<MeasureOf<P>, Mode::plain>;
    P p = given;
    const Index width = job.width;
    Vector<Real> zero = Vector<Real>::broadcast(0);
    Sums<Real> total{zero, zero}, error{zero, zero};
    Index i = 0;
    do {
      carry_chunk<P::centred>(Sum::of(p.source, none, 0, i, width), total, error);
    } while ((i += Sum::chunk) < width);
    OneGroup<Real, 2> group;
    if (!finish_plain<P::centred>(job, total, groups.first, group))
      return forward_batches(given, job, groups, 0);
    write_line<Mode::plain, may_split<P>>(p, group, width, 0);
  }
}
NORMKIT_END_KERNELS
#include "normkit/detail/simd/next_target.inc"
#endif
