// Recognizes the common forward: dense tensors of the usual shapes, normalized over their trailing
// axes. Whatever it does not accept, every error too, goes through the full checks.
#pragma once

#include "normkit/detail/call/checks.hpp"
#include "normkit/detail/call/overlap.hpp"

NORMKIT_BEGIN_DETAIL
struct SeenOperand {
  const OperandKind* kind;
  int bytes;  // of an element, which the C interface learns only at run time
  Pass pass;
  Span span;
};

// A visitor, which folds to a few compares. It also sets the pitches, which make the operands rows,
// and requests the start of those that the kernel reads or writes last.
class DenseCheck : public SkipsNone {
 public:
  using SkipsNone::operator();

  NORMKIT_INLINE DenseCheck(const Geometry& geometry, bool requests, SeenOperand* seen)
      : geometry_(geometry), requests_(requests), seen_(seen) {}

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass pass) {
    add(tensor, kind_of<T, Kind>, int{sizeof(T)}, pass,
        Kind != Shape::stash && tensor.is_present());
  }

  NORMKIT_INLINE bool holds() const { return holds_; }

 protected:
  NORMKIT_INLINE void add(Operand& op, const OperandKind& kind, int bytes, Pass pass,
                          bool is_present) {
    if (may_be_like_x(kind.shape)) op.pitch = geometry_.width;
    if (kind.shape == Shape::broadcast && is_present && op.layout->size == geometry_.width)
      op.pitch = 0;
    if (kind.shape == Shape::table) {
      const Index size = op.layout->size, entries = last_extent(*op.layout);
      op.pitch = size == entries ? 0 : entries;
      // Unsigned, as a table that its op has yet to check may be of any length.
      const auto for_all = std::uint64_t(entries) * std::uint64_t(geometry_.groups);
      holds_ = holds_ && (size == entries || std::uint64_t(size) == for_all);
    }
    const int k = count_++;
    SeenOperand& seen = seen_[k];
    seen.kind = &kind, seen.bytes = bytes, seen.pass = pass, seen.span.begin = seen.span.end = 0;
    if (!is_present) return;
    const bool is_cold = kind.written
                             ? may_be_like_x(kind.shape)
                             : kind.shape == Shape::parameter || kind.shape == Shape::table;
    if (is_cold && requests_) request_start(op);
    const Layout& layout = *op.layout;
    holds_ = NORMKIT_LIKELY(holds_) && NORMKIT_LIKELY(op.data != nullptr) &&
             NORMKIT_LIKELY(layout.dense) && (k == 0 || has_dense_shape(layout, kind));
    seen.span.begin = address_of(op.data), seen.span.end = address_of(op.data, layout.size * bytes);
    NORMKIT_UNROLL
    for (int earlier = 0; earlier < k; ++earlier) compare(seen, seen_[earlier]);
  }

 private:
  // A parameter may also have leading axes of extent 1, as adaLN's has for one sample.
  NORMKIT_INLINE bool has_dense_shape(const Layout& layout, const OperandKind& kind) const {
    if (kind.shape == Shape::broadcast && same_shape(layout, *geometry_.x)) return true;
    if (kind.shape != Shape::parameter && kind.shape != Shape::broadcast)
      return has_usual_shape(layout, kind.shape, kind.covered, geometry_);
    const int axes = geometry_.last - geometry_.first + 1, ones = layout.rank - axes;
    return ones >= 0 && ones <= geometry_.first && layout.size == geometry_.width &&
           equal_extents(layout.extent + ones, geometry_.x->extent + geometry_.first, axes);
  }
  static NORMKIT_INLINE void request_start(const Operand& op) {
    NORMKIT_UNROLL
    for (Index byte = 0; byte < tuning::requested_first_bytes; byte += tuning::cache_line)
      prefetch<true>(address_of(op.data, byte));
  }
  NORMKIT_INLINE void compare(const SeenOperand& a, const SeenOperand& b) {
    if (!(a.kind->written || b.kind->written) || NORMKIT_LIKELY(!a.span.meets(b.span))) return;
    const bool may = a.kind->written ? may_work_in_place(*a.kind, *b.kind, b.pass)
                                     : may_work_in_place(*b.kind, *a.kind, a.pass);
    holds_ = holds_ && may && a.bytes == b.bytes && a.span.begin == b.span.begin &&
             a.span.end == b.span.end;
  }

  const Geometry& geometry_;
  const bool requests_;
  SeenOperand* const seen_;  // were they a member, clang 14 would leave all of this in memory
  int count_ = 0;
  bool holds_ = true;
};

// For a dense call, this also sets its geometry and runs the checks that are left.
template <bool HasStats, class Check = DenseCheck, class P, class E>
NORMKIT_INLINE bool is_dense(Family family, P& p, E& extras, const Settings& settings,
                             Geometry& geometry) {
  const Layout& x = *p.source.x.layout;
  const Index axis = settings.first_axis;
  if (NORMKIT_UNLIKELY(axis < -max_rank || axis >= max_rank)) return false;
  // As an int, so that the number of axes folds even where the rank does not.
  const int first = static_cast<int>(axis) + (axis < 0 ? x.rank : 0);
  if (NORMKIT_UNLIKELY(first < 0 || first >= x.rank ||
                       (settings.last_axis != -1 && settings.last_axis != x.rank - 1))) {
    return false;
  }
  geometry = geometry_of(name_of(family, false), x, first, x.rank - 1);
  SeenOperand seen[most_operands];
  // Any other share would take the first rows from the thread that writes them.
  Check check(geometry, extras.executor.share == 0, seen);
  p.visit(check);
  if constexpr (HasStats) extras.visit(check);
  if (NORMKIT_UNLIKELY(x.size == 0 || !is_valid_epsilon(settings.epsilon) || !check.holds()))
    return false;
  p.check(geometry);
  return true;
}
NORMKIT_END_DETAIL
