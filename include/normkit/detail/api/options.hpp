// Reads the trailing options of a call.
#pragma once

#include "normkit/detail/plan/execute.hpp"
#include "normkit/options.hpp"

namespace normkit::detail {

// The element type of the tensor in the option made from `Kind`, or void without one.
template <template <class> class Kind, class... Options> struct OptionElement {
  using Type = void;
};
template <template <class> class Kind, class First, class... Rest>
struct OptionElement<Kind, First, Rest...> : OptionElement<Kind, Rest...> {};
template <template <class> class Kind, class Tensor, class... Rest>
struct OptionElement<Kind, Kind<Tensor>, Rest...> {
  using Type = ElementOf<Tensor>;
};

template <class Executor, class = void> inline constexpr bool wakes_quickly = false;
template <class Executor>
inline constexpr bool wakes_quickly<Executor, std::enable_if_t<Executor::wakes_quickly>> = true;

inline namespace NORMKIT_BUILD {

enum class OptionKind { stats, accumulate, add_gradient, residual_gradient, on, merged };

// Each specialization has a `kind`, and an `apply` that is given the call's signature.
template <class Option> struct OptionReader {
  static_assert(never<Option>,
                "normkit: a call has too many tensors, or an option that normkit does not know.");
};

template <class Mean, class Rstd> struct OptionReader<StatsOption<Mean, Rstd>> {
  static constexpr OptionKind kind = OptionKind::stats;

  template <class S, class Statistic>
  static void read(Call& call, int which, const Statistic& statistic) {
    static_assert(std::is_void_v<ElementOf<Statistic>> ||
                      std::is_same_v<ElementOf<Statistic>, typename S::Real>,
                  "normkit: statistics must be float, or double for a double norm.");
    static_assert(S::backward || is_writable<Statistic>, "normkit: an output must not be const.");
    detail::bind(call, which, statistic);
  }
  template <class S> static void apply(Call& call, const StatsOption<Mean, Rstd>& option) {
    static_assert(S::centred != std::is_null_pointer_v<Mean>,
                  "normkit: a centred norm takes stats(mean, rstd), and the others stats(rstd).");
    if constexpr (!std::is_null_pointer_v<Mean>) read<S>(call, role::mean, option.mean);
    read<S>(call, role::rstd, option.rstd);
  }
};

template <> struct OptionReader<AccumulateOption> {
  static constexpr OptionKind kind = OptionKind::accumulate;

  template <class S> static void apply(Call& call, AccumulateOption) {
    static_assert(S::backward, "normkit: accumulate_parameters is an option of the backward.");
    static_assert(
        !is_half<typename S::Dweight> && !is_half<typename S::Dbias>,
        "normkit: accumulate_parameters needs float gradients, as 16-bit sums would stall.");
    call.accumulate = true;
  }
};

template <class Gradient> struct OptionReader<AddGradientOption<Gradient>> {
  static constexpr OptionKind kind = OptionKind::add_gradient;

  template <class S> static void apply(Call& call, const AddGradientOption<Gradient>& option) {
    static_assert(S::backward, "normkit: add_gradient is an option of the backward.");
    detail::bind(call, role::addend, option.gradient);
  }
};

template <class Gradient> struct OptionReader<ResidualGradientOption<Gradient>> {
  static constexpr OptionKind kind = OptionKind::residual_gradient;

  template <class S> static void apply(Call& call, const ResidualGradientOption<Gradient>& option) {
    static_assert(S::backward, "normkit: residual_gradient is an option of the backward.");
    static_assert(is_writable<Gradient>, "normkit: an output must not be const.");
    detail::bind(call, role::side, option.gradient);
    call.alpha = option.alpha;
  }
};

template <class Given> struct OptionReader<OnOption<Given>> {
  static constexpr OptionKind kind = OptionKind::on;

  static void run(const void* option, std::size_t count, const Task& task) {
    Task copy = task;  // the executor may take it by reference to non-const
    static_cast<const OnOption<Given>*>(option)->executor(count, copy);
  }
  template <class S> static void apply(Call& call, const OnOption<Given>& option) {
    call.executor = {&run, &option,
                     wakes_quickly<Bare<Given>> ? tuning::spinning_parallel_elements
                                                : tuning::parallel_elements};
  }
};

template <class S, class... Options>
NORMKIT_INLINE void apply_options([[maybe_unused]] Call& call, const Options&... options) {
  constexpr unsigned sum = ((1U << static_cast<unsigned>(OptionReader<Options>::kind)) + ... + 0U);
  constexpr unsigned set = ((1U << static_cast<unsigned>(OptionReader<Options>::kind)) | ... | 0U);
  static_assert(sum == set, "normkit: an option is given twice.");
  (OptionReader<Options>::template apply<S>(call, options), ...);
}

}  // namespace NORMKIT_BUILD
}  // namespace normkit::detail
