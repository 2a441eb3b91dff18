// Refuses outputs that overlap themselves or another argument.
#pragma once

#include "normkit/detail/plan/call.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// Decides whether sum(index[k] * stride[k]) can land in a given interval, with each index in a
// range of its own. Two views touch exactly when that holds for their combined strides.
class Reach {
 public:
  // Adds a term whose index runs from `low` to `high`.
  NORMKIT_COLD void add(Index stride, Index low, Index high) {
    if (high == low || stride == 0) {
      if (low != 0) base_ += stride * low;
      return;
    }
    base_ += stride * (stride < 0 ? high : low);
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
NORMKIT_COLD inline void search_self_overlap(const Call& call, int which) {
  const Layout& layout = call.layout(which);
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.extent[axis] == 1) continue;
    Reach reach;
    reach.add(layout.stride[axis], 1, layout.extent[axis] - 1);
    for (int later = axis + 1; later < layout.rank; ++later) {
      reach.add(layout.stride[later], 1 - layout.extent[later], layout.extent[later] - 1);
    }
    if (reach.lands_in(0, 0)) {
      fail(call.name(), "%s overlaps itself: with shape %s and strides %s, elements share memory",
           call.name(which), shape_text(layout).chars, strides_text(layout).chars);
    }
  }
}

inline std::uintptr_t address_of(const Operand& operand, Index offset) {
  return reinterpret_cast<std::uintptr_t>(operand.data) +
         static_cast<std::uintptr_t>(offset * operand.element_bytes);
}

constexpr bool may_work_in_place(int output, int other) {
  return output < role::weight && other < role::out;
}

// For two arguments whose address ranges meet.
NORMKIT_COLD inline void check_pair(const Call& call, int output, int other) {
  const Operand& a = call.operand[output];
  const Operand& b = call.operand[other];
  const bool may_be_in_place = may_work_in_place(output, other);
  if (may_be_in_place && a.data == b.data && a.element_bytes == b.element_bytes) {
    int axis = 0;
    while (axis < a.layout->rank &&
           (a.layout->extent[axis] == 1 || a.layout->stride[axis] == b.layout->stride[axis])) {
      ++axis;
    }
    if (axis == a.layout->rank) return;
  }
  Reach reach;
  for (const Operand* side = &a; side != nullptr; side = side == &a ? &b : nullptr) {
    for (int axis = 0; axis < side->layout->rank; ++axis) {
      if (side->layout->extent[axis] == 1) continue;
      const Index bytes = side->layout->stride[axis] * side->element_bytes;
      reach.add(side == &a ? bytes : -bytes, 0, side->layout->extent[axis] - 1);
    }
  }
  const auto distance = static_cast<Index>(address_of(b, 0) - address_of(a, 0));
  if (reach.lands_in(distance - a.element_bytes + 1, distance + b.element_bytes - 1)) {
    fail(call.name(), "%s overlaps %s, but needs memory of its own%s", call.name(output),
         call.name(other), may_be_in_place ? " or the very same view" : "");
  }
}

NORMKIT_NOINLINE inline void check_overlaps(const Call& call) {
  std::uintptr_t begin[role::all];
  std::uintptr_t end[role::all];
  const unsigned outputs = call.outputs();
  unsigned seen = 0;
  for (unsigned left = call.present; left != 0; left &= left - 1) {
    const int which = lowest_bit(left);
    const Operand& operand = call.operand[which];
    if (operand.layout->size == 0) continue;
    begin[which] = address_of(operand, operand.layout->lowest);
    end[which] = address_of(operand, operand.layout->highest + 1);
    const bool written = ((outputs >> which) & 1U) != 0;
    if (written && !operand.layout->dense) search_self_overlap(call, which);
    for (unsigned rivals = written ? seen : seen & outputs; rivals != 0; rivals &= rivals - 1) {
      const int rival = lowest_bit(rivals);
      if (begin[which] >= end[rival] || begin[rival] >= end[which]) continue;
      check_pair(call, written ? which : rival, written ? rival : which);
    }
    seen |= 1U << which;
  }
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
