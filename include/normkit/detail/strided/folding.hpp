// The backward's writing across plain groups, where each line has one value of each parameter.
#ifndef NORMKIT_STRIDED_FOLDING
#define NORMKIT_STRIDED_FOLDING
#include "normkit/detail/rows/backward.hpp"
#include "normkit/detail/strided/across.hpp"
#define NORMKIT_KERNEL_FILE "normkit/detail/strided/folding.hpp"
#endif

#ifdef NORMKIT_KERNEL_FILE
NORMKIT_BEGIN_KERNELS
// The terms of dweight and dbias, which come with writing dx.
template <class P> struct WrittenTerms {
  using Real = typename P::Real;
  static constexpr bool centred = true;
  static constexpr Pass pass = Pass::sum_gradients;
  struct Input {
    P& p;
    const Block<Real>& weight;
    const Tile& tile;
  };

  template <class Groups, class A>
  static NORMKIT_HOT void add(const Input& line, const Groups& groups, A at, Block<Real>& dweight,
                              Block<Real>& dbias) {
    request_line<Block<Real>::lanes>(line.p, opaque(at.i) + line.tile.ahead, line.tile.is_far);
    if constexpr (!std::is_same_v<decltype(at.count), Whole>) request_seam(line.p, at.i, at.count);
    at.streaming = Streaming::try_pieces;
    Block<Real> terms = Block<Real>::broadcast(0);
    write_block(line.p, groups, at, line.weight, terms, dbias);
    dweight = dweight + at.in_use(terms);
  }
};

// Folds a line's terms to one vector while they are in registers. Their roundings and their order
// are those of write_across and add_runs.
template <class P, class Real>
void write_folding(const void* pipeline, const Tile& given, Stats<Real>& stats) {
  using Sum = ChunkSum<WrittenTerms<P>, Mode::any>;
  P p = *static_cast<const P*>(pipeline);
  const Tile tile = given;
  const GroupsInLanes<Real> groups{stats};
  for (Index line = 0; line < tile.lines; ++line, move_on(p, 1)) {
    Block<Real> weight = weight_at(p.weight, At<Real, Mode::any, false>{0, {}});
    Sum sum;
    sum.add_all({p, weight, tile}, AsPlain<decltype(groups)>{groups}, 0, tile.lanes);
    store_terms(p.parameters.dweight, fold_blocks<false, Sum::blocks>(sum.products));
    store_terms(p.parameters.dbias, fold_blocks<false, Sum::blocks>(sum.values));
  }
}
#include "normkit/detail/simd/end_kernels.inc"
#endif
