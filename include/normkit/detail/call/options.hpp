// Reads the trailing options of a call.
#pragma once

#include "normkit/detail/call/settings.hpp"
#include "normkit/detail/run/tasks.hpp"
#include "normkit/steps.hpp"

NORMKIT_BEGIN_DETAIL
// Such an executor would have a call count on the caches of several.
template <class Executor> NORMKIT_INLINE bool is_one_thread(const Executor&) { return false; }

template <class Executor, class = void> inline constexpr bool wakes_quickly = false;
template <class Executor>
inline constexpr bool wakes_quickly<Executor, std::enable_if_t<Executor::wakes_quickly>> = true;

// What the options say that leaves a pipeline's type as it is.
template <class Real> struct Extras {
  Tensor<Real, Shape::per_group, true> mean, rstd;  // which a backward only reads
  Executor executor;
  Shard<Real> shard;
  GroupRange only;  // those of a matrix's rows that are to be run, or none for all
  bool backward;

  // Here and for a job, braces would take a string instruction, which is slow to start.
  NORMKIT_INLINE void ask_nothing(bool is_backward = false) {
    mean = {}, rstd = {}, executor = {}, shard = {}, only = {}, backward = is_backward;
  }
  template <class Visitor> NORMKIT_INLINE void visit(Visitor& visitor) {
    visitor(mean, "mean", Pass::write);
    visitor(rstd, "rstd", Pass::write);
  }
  void list(Operands& operands) {
    constexpr Shape shape = Shape::per_group;
    const OperandKind statistic{sizeof(Real), 0, shape, !backward};
    operands.append(mean, statistic, "mean"), operands.append(rstd, statistic, "rstd");
    operands.append(shard.moments,
                    OperandKind{sizeof(Moments), 0, shape, shard.exports && !backward}, "moments");
    operands.append(shard.sums, OperandKind{sizeof(GradientSums), 0, shape, shard.exports}, "sums");
  }
  // The variance must be `closeness / unit` times the square of a pivot's distance from the mean.
  NORMKIT_INLINE Real centring_for(Index width) const {
    constexpr Index unit = tuning::strict_centring_width;
    const Index least = shard.exports ? unit : tuning::loosest_centring_width;
    const Index closeness = width < unit                ? greater(width, least)
                            : backward || shard.exports ? width / unit * unit
                                                        : unit;
    return static_cast<Real>(unit + closeness) * (Real{1} / unit);
  }
  // A shard's moments must suit any epsilon, and a backward too.
  NORMKIT_INLINE Job<Real> job(Family family, const Settings& settings,
                               const Geometry& geometry) const {
    const Index width = geometry.width;
    const Index count = family == Family::scale ? 1 : greater<Index>(width, 1);
    const bool clamps = family == Family::scale && settings.clamp_norm;
    Job<Real> job;
    job.groups = only.count > 0 ? only : GroupRange{0, 1, geometry.groups};
    job.epsilon = clamps || (shard.exports && !backward) ? 0 : settings.epsilon;
    job.width = width;
    job.inverse_count = static_cast<Real>(quotient(1, static_cast<double>(count)));
    job.centring = is_centred(family) ? centring_for(width) : 2;
    job.backward = backward;
    if (clamps) job.clamp_at(settings.epsilon);
    if (!backward || !is_centred(family) || (mean.is_present() && rstd.is_present()))
      job.mean = static_cast<Real*>(mean.data), job.rstd = static_cast<Real*>(rstd.data);
    return job;
  }
};

template <class Given, class = void> inline constexpr int bit_of = 0;
template <class Given>
inline constexpr int bit_of<Given, std::void_t<decltype(Given::option_bit)>> = Given::option_bit;

template <OptionKind Kind, class... Options>
inline constexpr bool has_option = (std::is_base_of_v<Option<Kind>, Options> || ...);

inline constexpr ThenOption<Absent> no_steps{};

// The first option of the given kind. A fallback may come last.
template <OptionKind Kind, class First, class... Rest>
NORMKIT_INLINE const auto& option(const First& first, const Rest&... rest) {
  if constexpr (has_option<Kind, First>) return first;
  if constexpr (!has_option<Kind, First>) return detail::option<Kind>(rest...);
}

// Once they are in a pipeline, nothing needs the steps in memory.
template <class Given> NORMKIT_INLINE auto& without_steps(Given& given) {
  if constexpr (has_option<OptionKind::then, Given>) return no_steps;
  if constexpr (!has_option<OptionKind::then, Given>) return given;
}

template <class P, class Held> NORMKIT_INLINE Operand statistic(const Held& given) {
  if constexpr (!is_none<Held> && !std::is_null_pointer_v<Held>) {
    static_assert(std::is_same_v<ElementOf<Held>, typename P::Real>,
                  "normkit: statistics must be float, or double for a double norm.");
    return detail::tensor<Shape::per_group, !P::backward>(given);
  }
  return {};
}

template <class Given> void run_on(const void* on, std::size_t count, const Task& task) {
  Task copy = task;  // the executor may take it by reference to non-const
  static_cast<const Given*>(on)->executor.value(count, copy);
}

// Steps and the backward's own options are part of the pipeline.
template <Family Kind, class P, class... Options>
NORMKIT_INLINE Extras<typename P::Real> extras_of(const Options&... options) {
  static_assert(((bit_of<Options> != 0) && ...),
                "normkit: a call has too many tensors, or an option that normkit does not know.");
  static_assert((bit_of<Options> + ... + 0) == (bit_of<Options> | ... | 0),
                "normkit: an option is given twice.");
  static_assert(P::backward || !has_option<OptionKind::accumulate, Options...>,
                "normkit: accumulate_parameters is an option of the backward.");
  static_assert(P::backward || !has_option<OptionKind::add_gradient, Options...>,
                "normkit: add_gradient is an option of the backward.");
  static_assert(P::backward || !has_option<OptionKind::residual_gradient, Options...>,
                "normkit: residual_gradient is an option of the backward.");
  static_assert(!P::backward || !has_option<OptionKind::then, Options...>,
                "normkit: steps have no backward, so nk::then is an option of the forward.");
  Extras<typename P::Real> extras;
  extras.ask_nothing(P::backward);
  if constexpr (has_option<OptionKind::stats, Options...>) {
    const auto& given = detail::option<OptionKind::stats>(options...);
    static_assert(P::centred != std::is_null_pointer_v<decltype(given.mean)>,
                  "normkit: a centred norm takes stats(mean, rstd), and the others stats(rstd).");
    extras.mean = {detail::statistic<P>(given.mean)};
    extras.rstd = {detail::statistic<P>(given.rstd)};
  }
  if constexpr (has_option<OptionKind::on, Options...>) {
    const auto& on = detail::option<OptionKind::on>(options...);
    constexpr bool spins = wakes_quickly<Bare<decltype(on.executor.value)>>;
    extras.executor = executor_on(&run_on<Bare<decltype(on)>>, &on, spins);
    if (is_one_thread(on.executor.value)) extras.executor.fewest_elements = INT64_MAX;
  }
  if constexpr (has_option<OptionKind::part, Options...>) {
    const PartOption& part = detail::option<OptionKind::part>(options...);
    extras.executor.keep_to(name_of(Kind, P::backward), part.ith, part.nth);
  }
  if constexpr (has_option<OptionKind::merged, Options...>)
    extras.shard = detail::option<OptionKind::merged>(options...).template shard<P>(Kind);
  return extras;
}
NORMKIT_END_DETAIL
