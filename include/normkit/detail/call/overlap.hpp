// Refuses outputs that overlap themselves or another argument.
#pragma once

#include "normkit/detail/strided/operands.hpp"

NORMKIT_BEGIN_DETAIL
// Decides whether sum(index[k] * stride[k]) can land in a given interval, with each index in a
// range of its own. Two views touch exactly when that holds for their combined strides.
class Reach {
 public:
  // Adds a term whose index runs from `low` to `high`.
  NORMKIT_COLD void add(Index stride, Index low, Index high) {
    base_ += stride * (stride < 0 ? high : low);
    if (high == low || stride == 0) return;
    stride = absolute(stride);
    int at = 0;
    while (at < count_ && stride_[at] > stride) ++at;
    if (at == count_ || stride_[at] != stride) {
      for (int k = count_++; k > at; --k) {
        stride_[k] = stride_[k - 1];
        most_[k] = most_[k - 1];
      }
      stride_[at] = stride;
      most_[at] = 0;
    }
    most_[at] += high - low;
  }

  // False also where the search runs out of steps: only a proven overlap is refused.
  bool lands_in(Index low, Index high) { return search(0, low - base_, high - base_); }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): one level for each stride
  NORMKIT_COLD bool search(int k, Index low, Index high) {
    if (high < 0) return false;
    if (k == count_) return low <= 0;
    Index rest = 0;
    for (int later = k + 1; later < count_; ++later) rest += stride_[later] * most_[later];
    const Index last = lesser(most_[k], high / stride_[k]);
    for (Index i = low > rest ? divide_up(low - rest, stride_[k]) : 0; i <= last; ++i) {
      if (++steps_ > tuning::overlap_search_steps) return false;
      if (search(k + 1, low - i * stride_[k], high - i * stride_[k])) return true;
    }
    return false;
  }

  Index stride_[2 * max_rank] = {};  // falling
  Index most_[2 * max_rank] = {};
  Index base_ = 0;
  int count_ = 0;
  int steps_ = 0;
};

// Two different indices share an element if their difference has offset 0. `axis` is the first on
// which they differ.
NORMKIT_COLD inline void search_self_overlap(const char* who, const OperandInfo& operand) {
  const Layout& layout = *operand.layout;
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.extent[axis] == 1) continue;
    Reach reach;
    reach.add(layout.stride[axis], 1, layout.extent[axis] - 1);
    for (int later = axis + 1; later < layout.rank; ++later) {
      reach.add(layout.stride[later], 1 - layout.extent[later], layout.extent[later] - 1);
    }
    if (reach.lands_in(0, 0)) {
      fail(who, "%s overlaps itself: with shape %s and strides %s, elements share memory",
           operand.name, shape_text(layout).chars, strides_text(layout).chars);
    }
  }
}

// The addresses from an operand's first byte to just after its last.
struct Span {
  std::uintptr_t begin, end;

  NORMKIT_INLINE bool meets(const Span& other) const {
    return begin < other.end && other.begin < end;
  }
};

// For an output and another operand, which is first read in the given pass.
constexpr bool may_work_in_place(const OperandKind& out, const OperandKind& in, Pass read) {
  const bool have_lanes = (may_be_like_x(out.shape) || out.shape == Shape::parameter) &&
                          (may_be_like_x(in.shape) || in.shape == Shape::parameter);
  return have_lanes && !in.written && (out.shape != Shape::sum || read == Pass::measure);
}

// For two that have as many elements as x.
inline bool is_same_view(const OperandInfo& a, const OperandInfo& b) {
  bool same = a.data == b.data && a.element_bytes == b.element_bytes;
  for (int axis = 0, other = 0; same && axis < a.layout->rank; ++axis) {
    if (a.layout->extent[axis] == 1) continue;
    while (b.layout->extent[other] == 1) ++other;
    same = a.layout->stride[axis] == b.layout->stride[other++];
  }
  return same;
}

// For an output and another operand whose spans meet.
NORMKIT_COLD inline void check_pair(const char* who, const OperandInfo& a, const OperandInfo& b,
                                    Index size) {
  const bool may_be_in_place =
      may_work_in_place(a, b, b.first_pass) && a.layout->size == size && b.layout->size == size;
  if (may_be_in_place && is_same_view(a, b)) return;
  Reach reach;
  for (const OperandInfo* side : {&a, &b}) {
    for (int axis = 0; axis < side->layout->rank; ++axis) {
      if (side->layout->extent[axis] == 1) continue;
      const Index bytes = side->layout->stride[axis] * side->element_bytes;
      reach.add(side == &a ? bytes : -bytes, 0, side->layout->extent[axis] - 1);
    }
  }
  // Signed before it is widened, as addresses may have 32 bits.
  const auto distance = Index{static_cast<std::intptr_t>(address_of(b.data) - address_of(a.data))};
  if (reach.lands_in(distance - a.element_bytes + 1, distance + b.element_bytes - 1))
    fail(who, "%s overlaps %s, but needs memory of its own%s", a.name, b.name,
         may_be_in_place ? " or the very same view" : "");
}

NORMKIT_NOINLINE inline void check_overlaps(const char* who, const Operands& operands) {
  Span spans[most_operands];
  for (int k = 0; k < operands.count; ++k) {
    const OperandInfo& operand = operands.of[k];
    const Layout& layout = *operand.layout;
    spans[k] = {0, 0};
    if (layout.size == 0) continue;
    const Index run = layout.dense ? layout.size : 1;
    spans[k] = {address_of(operand.data), address_of(operand.data, run * operand.element_bytes)};
    bool nests = true;  // each axis steps over all the later ones, as in a slice of a dense tensor
    for (int axis = layout.rank - 1; !layout.dense && axis >= 0; --axis) {
      if (layout.extent[axis] == 1) continue;
      const Index step = layout.stride[axis] * operand.element_bytes;
      nests &= absolute(step) >= static_cast<Index>(spans[k].end - spans[k].begin);
      (step < 0 ? spans[k].begin : spans[k].end) +=
          static_cast<std::uintptr_t>(step * (layout.extent[axis] - 1));
    }
    if (operand.written && !nests) search_self_overlap(who, operand);
    for (int earlier = 0; earlier < k; ++earlier) {
      const OperandInfo& rival = operands.of[earlier];
      if (NORMKIT_LIKELY(!spans[k].meets(spans[earlier])) || !(operand.written || rival.written))
        continue;
      const bool leads = operand.written && rival.shape != Shape::sum;
      check_pair(who, leads ? operand : rival, leads ? rival : operand,
                 operands.of[0].layout->size);
    }
  }
}
NORMKIT_END_DETAIL
