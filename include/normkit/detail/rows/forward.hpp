// The forward on contiguous rows: measure, estimate, write. run_rows is where a call enters.
#ifndef NORMKIT_ROWS_FORWARD
#define NORMKIT_ROWS_FORWARD
#include "normkit/detail/ops/affine.hpp"
#include "normkit/detail/rows/few.hpp"
#include "normkit/detail/rows/rows.hpp"
#include "normkit/detail/rows/waiting.hpp"

NORMKIT_BEGIN_DETAIL
template <class Kind, class SourceOp, class AffineOp, class SinkOp> struct Forward : Kind {
  static constexpr bool backward = false, sums_parameters = false;
  static constexpr int phases = SinkOp::phases;
  static constexpr bool surveys = SinkOp::surveys;
  static constexpr bool writes = !std::is_same_v<SinkOp, Store<Absent>>;
  static constexpr bool is_stored = writes && is_store<SinkOp>;  // without a step
  static constexpr bool is_plain_in_float =
      std::is_same_v<SourceOp, Source<Tensor<const float, Shape::like_x>>> &&
      std::is_same_v<SinkOp, Store<Tensor<float, Shape::like_x>>>;
  static constexpr bool uses_stash = phases > 0 || SourceOp::stashes;
  static constexpr Index waiting_bytes =  // of one element
      (phases > 0 ? buffered_bytes<typename Kind::Real> : 0) +
      (SourceOp::stashes ? Index{sizeof(typename Kind::Real)} : 0);
  static constexpr Index widest_in_batch =  // of narrow rows
      chunk_of<typename Kind::Real>(Kind::centred, Pass::measure);
  static constexpr Index widest_row =
      uses_stash && !Kind::only_batches
          ? power_of_two_up_to(tuning::waiting_bytes / greater<Index>(waiting_bytes, 1))
          : max_offset;
  // A pivot needs all of a stash, and a sum that is stored late must be written only once.
  static constexpr RowWidths row_widths{
      widest_row,
      !(SourceOp::stashes && Kind::centred) &&
          !(surveys && has_shape<decltype(SourceOp::kept), Shape::sum> && !SourceOp::reads_sum)};

  SourceOp source;
  AffineOp affine;
  SinkOp sink;

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    source.visit(visitor);
    sink.visit(visitor, Pass::write);
    affine.visit(visitor);
  }
  NORMKIT_INLINE void check(const Geometry& geometry) const {
    source.check(geometry);
    sink.check(geometry);
  }
  NORMKIT_INLINE const auto& main_output() const { return sink.last().y; }
  // The tensor whose order in memory the sums follow, so that y is that of a plain call on it.
  const Operand& key() const {
    if constexpr (SourceOp::reads_sum) return source.kept;
    return source.x;
  }
  template <Mode M> NORMKIT_INLINE auto until_buffer(const Tile& tile) const {
    auto first = sink.template until_buffer<typename Kind::Real, M>(tile);
    return Forward<Kind, SourceOp, AffineOp, decltype(first)>{blank, source, affine, first};
  }
};
NORMKIT_END_DETAIL
#define NORMKIT_KERNEL_FILE "normkit/detail/rows/forward.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// Whether scale and gain are known to be 1 and the pivot 0, in any mode.
template <class Group> inline constexpr bool is_plain = false;

// x to d. A scale of 1 and a pivot of 0 would change no bit, and are left out where they are known.
template <bool Centred, class Group, class A>
NORMKIT_HOT typename A::B deviation(const typename A::B& x, const Group& group, A at) {
  constexpr Mode mode = is_plain<Group> ? Mode::plain : A::mode;
  if constexpr (mode == Mode::any && Centred) {
    return at.in_use(
        fma(x, group(coefficient::scale, at.i), group(coefficient::minus_pivot, at.i)));
  } else if constexpr (mode == Mode::any) {
    return x * group(coefficient::scale, at.i);
  } else if constexpr (mode == Mode::rows && Centred) {
    return at.in_use(x + group(coefficient::minus_pivot, at.i));
  } else {
    return x;
  }
}

// x to n.
template <bool Centred, class Group, class A>
NORMKIT_HOT typename A::B normalized(const typename A::B& x, const Group& group, A at) {
  typename A::B d = deviation<Centred>(x, group, at);
  if constexpr (Centred)
    return fma(d, group(coefficient::slope, at.i), group(coefficient::shift, at.i));
  return d * group(coefficient::slope, at.i);
}

// One load of a row's coefficients would wait until their stores had retired.
template <bool Centred, class Real>
NORMKIT_HOT void copy_singly(const RowStats<Real>& from, RowStats<Real>& to) {
  NORMKIT_UNROLL
  for (int k = 0; k <= (Centred ? coefficient::minus_pivot : coefficient::slope); ++k)
    to.of[k] = pinned(from.of[k]);
}

template <class RealType, bool Centred, class SourceOp> struct Measure {
  using Real = RealType;
  using Input = SourceOp;
  template <class Other> using Of = Measure<Real, Centred, Other>;
  static constexpr bool centred = Centred;
  static constexpr Pass pass = Pass::measure;

  template <class Group, class A>
  static NORMKIT_HOT void add(const Input& source, const Group& group, A at, Block<Real>& squares,
                              Block<Real>& values) {
    Block<Real> d = deviation<Centred>(read(source, at), group, at);
    squares = fma(d, d, squares);
    if constexpr (Centred) values = values + d;
  }

  // From a row's first sums to its coefficients. Returns false where it needs the second attempt.
  static NORMKIT_HOT bool end(const Input& source, const Job<Real>& job, Index row,
                              const Sums<Real>& sums, RowStats<Real>& stats) {
    Estimate<Lane<Real>> e = estimate<Centred>(job, sums.products, sums.values);
    if (NORMKIT_UNLIKELY(e.out_of_range != 0)) return false;
    if constexpr (Centred) {
      stats.of[coefficient::minus_pivot] = -pinned(Real{0});
      if (NORMKIT_UNLIKELY(e.off_centre != 0)) {
        RowStats<Real> moved{{0, 0, -e.offset.first_lane()}};  // so that `stats` needs no address
        const bool is_centred = around_pivot<Measure>(&source, job, row, moved.of, 1);
        copy_singly<true>(moved, stats);
        return is_centred;
      }
    }
    accept<Centred>(job, row, e, stats, true);
    return true;
  }
};

template <class P> using MeasureOf = Measure<typename P::Real, P::centred, decltype(P::source)>;

template <class P, class Group, class A, class B>
NORMKIT_HOT void write_block(const P& p, const Group& group, A at, const B& weight, const B& bias) {
  B x = read(p.source, at);
  constexpr bool stands_in = A::mode == Mode::any && !(P::strided && is_tuned);
  B y = apply<A::mode, stands_in>(p.affine, normalized<P::centred>(x, group, at), weight, bias);
  keep(p.source, x, at);
  put(p.sink, y, at);
}

// One block of a line, or of several that share its parameters.
template <class Kind, class... Ops, class Group, class A>
NORMKIT_HOT void write(const Forward<Kind, Ops...>& p, const Group& group, A at) {
  write_block(p, group, at, weight_at(p.affine.weight, at), bias_at(p.affine.bias, at));
}

// The kernel of a dense call. Returns the number of rows before the first that needs the second
// attempt, whose source has by then been kept. Only a batch for the stash or buffer has a `piece`.
template <bool IsBatch = false, class P, class Real>
auto run_rows(const P& given, const Job<Real>& job, Piece<Real>* piece = nullptr)
    -> std::enable_if_t<!P::backward && !P::only_batches && (IsBatch || !P::uses_stash), Index> {
  using Terms = MeasureOf<P>;
  constexpr Index step = ChunkSum<Terms, Mode::plain>::step, lanes = Block<Real>::lanes;
  constexpr RowKind kind = kind_of_rows<P, IsBatch>();
  const Index width = job.width;
  const bool is_token = job.groups.count == 1 && !job.traffic.prefetches;
  if constexpr (has_wide_registers && kind.is_plain && kind.is_light && !kind.centred) {
    if (NORMKIT_UNLIKELY(!is_token) && are_heads_of_token(job))
      return run_few_heads<Terms>(given, job);
  }
  const Pace pace =
      NORMKIT_LIKELY(is_token) ? Pace{} : pace_of(job, given.source.x, given.main_output(), kind);
  if (NORMKIT_UNLIKELY(pace.turns != Turns::singly || width % step != 0))
    return run_many_rows<Terms, IsBatch>(given, job, pace);

  // One token goes straight down, as its code is as cold as its data. Aligning it would cost more.
  P p = given;
  for (Index row = 0;; move_on(p, 1)) {
    LineSums<Real> sums{};
    RowStats<Real> stats{};
    const bool is_measured = IsBatch && piece->is_measured;
    if (!is_measured || kind.stashes)
      sum_line<Terms, Mode::plain, Whole>(p.source, none, width, sums, false, p.affine);
    if (!is_measured && !Terms::end(given.source, job, row, sums.total, stats)) return row;
    if constexpr (IsBatch) {
      if (is_measured) copy_singly<P::centred>(piece->stats, stats);
      if (!is_measured) copy_singly<P::centred>(stats, piece->stats);
    }
    const Index end = IsBatch ? piece->lanes : width;
    OneGroup<Real> group(stats.of);
    constexpr Index turn = lesser(step, 2 * lanes);
    const std::uintptr_t next_x = IsBatch ? piece->next_x : 0;
    Index i = 0;
    do {
      if (NORMKIT_UNLIKELY(next_x != 0)) prefetch<true>(next_x + static_cast<std::uintptr_t>(i));
      write_blocks<turn>(p, group, i);
    } while ((i += turn) < end);
    if (NORMKIT_LIKELY(++row == job.groups.count)) return row;
  }
}

template <class P, class Real>
std::enable_if_t<P::only_batches && !P::uses_stash, Index> run_rows(const P& p,
                                                                    const Job<Real>& job) {
  return run_as_narrow<MeasureOf<P>>(p, job, &write_narrow_rows<P, Real>);
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
