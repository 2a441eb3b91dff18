// Reads the trailing options of a call.
#pragma once

#include "normkit/detail/call/settings.hpp"
#include "normkit/detail/run/tasks.hpp"
#include "normkit/options.hpp"

namespace normkit::detail {

template <class Executor, class = void> inline constexpr bool wakes_quickly = false;
template <class Executor>
inline constexpr bool wakes_quickly<Executor, std::enable_if_t<Executor::wakes_quickly>> = true;

inline namespace NORMKIT_BUILD {

// What the options say that leaves a pipeline's type as it is.
template <class Real, bool Backward> struct Extras {
  using Statistic = Tensor<std::conditional_t<Backward, const Real, Real>, Shape::per_group, true>;

  Statistic mean, rstd;
  Executor executor;
  // A sharded norm's arrays, and the half that it runs. The first half writes one of them.
  Operand moments, sums;
  bool is_first_half;
  decltype(Shard<Real>::exchange) exchange;
  void (*check_merged)(const Operand& moments, const Geometry&);

  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(mean, "mean", Pass::write);
    visitor(rstd, "rstd", Pass::write);
  }
  void list(Operands& operands) {
    visit(operands);
    OperandKind kinds[] = {kind_of<Moments, Shape::per_group>,
                           kind_of<GradientSums, Shape::per_group>};
    kinds[0].written = is_first_half && !Backward;
    kinds[1].written = is_first_half;
    operands.append(moments, kinds[0], "moments", Pass::write);
    operands.append(sums, kinds[1], "sums", Pass::write);
  }
  // A shard's moments must suit any epsilon, and a backward too.
  NORMKIT_INLINE Job<Real> job(Family family, const Settings& settings,
                               const Geometry& geometry) const {
    const Index closeness =
        Backward || is_first_half ? geometry.width / tuning::strict_centring_width : 0;
    const Index count = family == Family::scale ? 1 : greater<Index>(geometry.width, 1);
    const bool is_partial =
        Backward && is_centred(family) && !(mean.is_present() && rstd.is_present());
    return {is_first_half && !Backward ? 0 : settings.epsilon,
            geometry.width,
            static_cast<Real>(quotient(1, static_cast<double>(count))),
            static_cast<Real>(1 + greater<Index>(closeness, 1)),
            is_partial ? nullptr : static_cast<Real*>(mean.data),
            is_partial ? nullptr : static_cast<Real*>(rstd.data),
            Backward,
            {}};
  }
};

enum class OptionKind { stats, accumulate, add_gradient, residual_gradient, on, merged };

// Each specialization has a `kind`, and an `apply` that is told the call's family and pipeline.
template <class Option> struct OptionReader {
  static_assert(never<Option>,
                "normkit: a call has too many tensors, or an option that normkit does not know.");
};

template <class Mean, class Rstd> struct OptionReader<StatsOption<Mean, Rstd>> {
  static constexpr OptionKind kind = OptionKind::stats;

  template <class P, class Statistic>
  static NORMKIT_INLINE void read(Operand& to, const Statistic& given) {
    if constexpr (!is_none<Statistic>) {
      static_assert(std::is_same_v<ElementOf<Statistic>, typename P::Real>,
                    "normkit: statistics must be float, or double for a double norm.");
      to = detail::tensor<Shape::per_group, !P::backward>(given);
    }
  }
  template <Family, class P, class E>
  static NORMKIT_INLINE void apply(E& extras, const StatsOption<Mean, Rstd>& option) {
    static_assert(P::centred != std::is_null_pointer_v<Mean>,
                  "normkit: a centred norm takes stats(mean, rstd), and the others stats(rstd).");
    if constexpr (!std::is_null_pointer_v<Mean>) read<P>(extras.mean, option.mean);
    read<P>(extras.rstd, option.rstd);
  }
};

// These three are part of the backward's pipeline, which call_backward builds.
template <OptionKind Kind> struct OfTheBackward {
  static constexpr OptionKind kind = Kind;

  template <Family, class P, class E, class Option> static void apply(E&, const Option&) {
    static_assert(P::backward || Kind != OptionKind::accumulate,
                  "normkit: accumulate_parameters is an option of the backward.");
    static_assert(P::backward || Kind != OptionKind::add_gradient,
                  "normkit: add_gradient is an option of the backward.");
    static_assert(P::backward, "normkit: residual_gradient is an option of the backward.");
  }
};
template <> struct OptionReader<AccumulateOption> : OfTheBackward<OptionKind::accumulate> {};
template <class G> struct OptionReader<AddGradientOption<G>>
    : OfTheBackward<OptionKind::add_gradient> {};
template <class G> struct OptionReader<ResidualGradientOption<G>>
    : OfTheBackward<OptionKind::residual_gradient> {};

template <class Given> struct OptionReader<OnOption<Given>> {
  static constexpr OptionKind kind = OptionKind::on;

  static void run(const void* option, std::size_t count, const Task& task) {
    Task copy = task;  // the executor may take it by reference to non-const
    static_cast<const OnOption<Given>*>(option)->executor(count, copy);
  }
  template <Family, class P, class E>
  static NORMKIT_INLINE void apply(E& extras, const OnOption<Given>& option) {
    extras.executor = {&run, &option,
                       wakes_quickly<Bare<Given>> ? tuning::spinning_parallel_elements
                                                  : tuning::parallel_elements};
  }
};

template <OptionKind Kind, class... Options>
inline constexpr bool has_option = ((OptionReader<Options>::kind == Kind) || ...);

// The option of the given kind, or else `fallback`.
template <OptionKind Kind, class Fallback>
NORMKIT_INLINE const Fallback& option_or(const Fallback& fallback) {
  return fallback;
}
template <OptionKind Kind, class Fallback, class First, class... Rest>
NORMKIT_INLINE const auto& option_or(const Fallback& fallback, const First& first,
                                     const Rest&... rest) {
  if constexpr (OptionReader<First>::kind == Kind) {
    return first;
  } else {
    return detail::option_or<Kind>(fallback, rest...);
  }
}

template <Family Kind, class P, class... Options>
NORMKIT_INLINE Extras<typename P::Real, P::backward> extras_of(const Options&... options) {
  constexpr unsigned sum = ((1U << static_cast<unsigned>(OptionReader<Options>::kind)) + ... + 0U);
  constexpr unsigned set = ((1U << static_cast<unsigned>(OptionReader<Options>::kind)) | ... | 0U);
  static_assert(sum == set, "normkit: an option is given twice.");
  Extras<typename P::Real, P::backward> extras{};
  (OptionReader<Options>::template apply<Kind, P>(extras, options), ...);
  return extras;
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
