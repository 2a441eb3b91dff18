// The shortcut for the common call: dense tensors, normalized over their trailing axes. It accepts
// only what the full checks accept, and leaves everything else, every error too, to them.
#pragma once

#include "normkit/detail/plan/loops.hpp"
#include "normkit/detail/plan/overlap.hpp"

namespace normkit::detail {
inline namespace NORMKIT_BUILD {

// A bit for each tensor that a signature has, and for its statistics.
template <class S> constexpr unsigned roles_of() {
  constexpr bool absent[] = {std::is_void_v<typename S::X>,
                             std::is_void_v<typename S::Other>,
                             std::is_void_v<typename S::Addend>,
                             std::is_void_v<typename S::Out>,
                             std::is_void_v<typename S::Side>,
                             std::is_void_v<typename S::Weight>,
                             std::is_void_v<typename S::Bias>,
                             std::is_void_v<typename S::Dweight>,
                             std::is_void_v<typename S::Dbias>,
                             !S::centred,
                             false};
  unsigned roles = 0;
  for (int which = 0; which <= role::rstd; ++which) roles |= absent[which] ? 0 : 1U << which;
  return roles;
}

// The roles are known at compile time, so that every loop over them unrolls.
template <unsigned Roles, bool Backward> class DenseCall {
 public:
  NORMKIT_NOINLINE static bool plan(const Call& call, Plan& plan) {
    const Layout& x = call.layout(role::x);
    const Settings& settings = *call.settings;
    const Index first = settings.first_axis + (settings.first_axis < 0 ? x.rank : 0);
    if ((call.present & ~Roles) != 0 || call.form.family > Family::rms || x.size == 0 ||
        first < 0 || first >= x.rank ||
        (settings.last_axis != -1 && settings.last_axis != x.rank - 1) ||
        !is_valid_epsilon(settings.epsilon) || !is_finite(call.alpha)) {
      return false;
    }
    plan.geometry = geometry_of(x, static_cast<int>(first), x.rank - 1);
    DenseCall dense(call, plan.geometry);
    if (!dense.accepts<0>()) return false;

    const Index width = plan.geometry.width;
    plan.traversal = Traversal::rows;
    plan.neighbours = {plan.geometry.groups, {width, width, width, width, width, 0, 0, 0, 0, 1}};
    plan.outer.depth = 0;
    plan.elements.depth = 1;
    plan.elements.loop[0] = contiguous_loop(width);
    return true;
  }

 private:
  DenseCall(const Call& call, const Geometry& geometry) : call_(call), geometry_(geometry) {}

  static constexpr bool may_have(int which) { return ((Roles >> which) & 1U) != 0; }
  static constexpr bool is_output(int which) {
    return ((tensor_outputs(Backward) >> which) & 1U) != 0;
  }

  template <int Which> NORMKIT_INLINE bool accepts() {
    if constexpr (Which > role::rstd) {
      return true;
    } else {
      if constexpr (may_have(Which)) {
        begin_[Which] = end_[Which] = 0;
        if (call_.has(Which) && !(fits<Which>() && is_apart<Which, 0>())) return false;
      }
      return accepts<Which + 1>();
    }
  }

  template <int Which> NORMKIT_INLINE bool fits() {
    const Operand& operand = call_.operand[Which];
    const Layout& layout = *operand.layout;
    begin_[Which] = address_of(operand, 0);
    end_[Which] = address_of(operand, layout.size);
    if (!layout.dense || operand.data == nullptr) return false;
    if constexpr (Which >= role::tensors) return layout.size == geometry_.groups;
    if constexpr (Which >= role::weight)
      return spans_group(layout, call_.layout(role::x), geometry_);
    return Which == role::x || same_shape(layout, call_.layout(role::x));
  }

  template <int Which, int Earlier> NORMKIT_INLINE bool is_apart() const {
    if constexpr (Earlier == Which) {
      return true;
    } else {
      if constexpr (may_have(Earlier) && (is_output(Which) || is_output(Earlier))) {
        const bool apart = begin_[Which] >= end_[Earlier] || begin_[Earlier] >= end_[Which];
        if (!apart && !(may_work_in_place(Which, Earlier) && begin_[Which] == begin_[Earlier] &&
                        end_[Which] == end_[Earlier])) {
          return false;
        }
      }
      return is_apart<Which, Earlier + 1>();
    }
  }

  const Call& call_;
  const Geometry& geometry_;
  std::uintptr_t begin_[role::all];
  std::uintptr_t end_[role::all];
};

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
