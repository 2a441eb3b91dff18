// From a functor's arguments to a pipeline, and from there to its kernel.
#pragma once

#include <new>

#include "normkit/detail/call/dense.hpp"
#include "normkit/detail/call/general.hpp"
#include "normkit/detail/call/temporaries.hpp"
#include "normkit/detail/ops/add.hpp"
#include "normkit/detail/ops/custom.hpp"
#include "normkit/detail/ops/plus.hpp"
#include "normkit/detail/ops/quantize_int8.hpp"
#include "normkit/detail/ops/quantize_q8_0.hpp"
#include "normkit/detail/ops/quantize_q8_k.hpp"
#include "normkit/detail/ops/rope.hpp"
#include "normkit/detail/ops/silu.hpp"
#include "normkit/detail/ops/silu_gate.hpp"
#include "normkit/detail/ops/times.hpp"
#include "normkit/detail/ops/times_silu.hpp"

NORMKIT_BEGIN_DETAIL
// Stores through a pointer of their own take half the code of those into a large frame.
template <class T> struct Room {
  alignas(T) unsigned char bytes[sizeof(T)];

  NORMKIT_INLINE T& keep(const T& value) { return *new (opaque(+bytes)) T(value); }
};

// Runs a row kernel on this call's share of some dense rows. Returns the row of that share at which
// it stopped, -1 if it did not start, or `finished`.
inline constexpr Index finished = -2;

template <bool MayShare, class P, class Real, class Kernel>
NORMKIT_INLINE Index run_dense(P& p, const Executor& executor, Job<Real>& job,
                               const Kernel& kernel) {
  if constexpr (MayShare) {
    job.groups = executor.share_of(job.groups.count);
    if (job.groups.count == 0) return finished;
    if (job.groups.first > 0) move_on(p, job.groups.first);
  }
  const Index done = (KernelScope(job.traffic.streams), kernel(p, job));
  if (NORMKIT_LIKELY(done == job.groups.count)) return finished;
  if constexpr (MayShare) move_on(p, -job.groups.first);
  return done;
}

// A dense call goes straight to run_rows, in rows/forward.hpp, unless it needs tasks.
template <Family Kind, class Temporary = NoTemporaries, class P, class... Options>
NORMKIT_INLINE void run(P& given, const Settings& settings, const Options&... options) {
  if constexpr (Kind == Family::group || !P::writes || has_option<OptionKind::merged, Options...>) {
    detail::run_general<Kind>(given, Settings(settings), -1, options...);
  } else {
    auto extras = detail::extras_of<Kind, P>(options...);
    Geometry geometry{};
    constexpr bool saves = has_option<OptionKind::stats, Options...>;
    const bool dense = detail::is_dense<saves>(Kind, given, extras, settings, geometry);
    const Index size = given.source.x.layout->size;
    const DroppedBy<Temporary::source, decltype(given.source)> source(given.source);
    const DroppedBy<Temporary::affine, decltype(given.affine)> affine(given.affine);
    const DroppedBy<Temporary::sink, decltype(given.sink)> sink(given.sink);
    // Apart, so that those which are not needed take no stack.
    typename decltype(source)::Copies of_source;
    typename decltype(affine)::Copies of_affine;
    typename decltype(sink)::Copies of_sink;
    Room<P> for_pipeline;
    P& p = for_pipeline.keep(given);
    const auto restore = [&]() NORMKIT_INLINE_LAMBDA {
      source.restore(p.source, of_source), affine.restore(p.affine, of_affine);
      sink.restore(p.sink, of_sink);
    };
    Index stopped = -1;
    if (NORMKIT_LIKELY(dense && !extras.executor.takes(size, false) &&
                       (!P::uses_stash || P::row_widths.include(geometry.width)))) {
      Room<Job<typename P::Real>> for_job;
      auto& job = for_job.keep(extras.job(Kind, settings, geometry));
      if (NORMKIT_UNLIKELY(size >= tuning::cached_elements)) {
        restore();
        job.traffic = detail::dense_traffic<(operands_in<P> <= 6 ? 8 : most_operands)>(
            &describe<P>, &p, geometry.who, *p.source.x.layout, geometry.first,
            extras.executor.has_threads(size, false));
      }
      stopped = detail::run_dense<has_option<OptionKind::part, Options...>>(p, extras.executor, job,
                                                                            RowsOnThisCpu{});
      if (NORMKIT_LIKELY(stopped == finished)) return;
    }
    restore();
    detail::run_general<Kind>(p, Settings(settings), stopped, detail::without_steps(options)...);
  }
}

// A sink that needs more than an op takes over the call, in its overload of run_into.
template <class Y> inline constexpr bool runs_itself = false;

template <Family Kind, class T, int First, class X, class W, class Bias, class SinkOp>
NORMKIT_INLINE auto forward_pipeline(const Settings& settings, const X& x, const W& weight,
                                     const Bias& bias, const SinkOp& sink) {
  auto weight_in = detail::input<RealFor<T>, shape_of_weight(Kind)>(weight);
  auto bias_in = detail::input<RealFor<T>, Shape::parameter>(bias);
  const Storage rounding = settings.round_before_weight ? storage_of<T> : Storage::wide;
  using AffineOp = Affine<T, decltype(weight_in), decltype(bias_in)>;
  return Forward<NormOf<Kind, T, First>, decltype(source_of<T>(x)), AffineOp, SinkOp>{
      blank,
      source_of<T>(x),
      {{weight_in, offset_if(settings.one_plus_weight)}, bias_in, rounding},
      sink};
}

// The tensors are as `hold` gives them.
template <Family Kind, class T, int First, int Last, class Temporary = NoTemporaries, class X,
          class W, class Bias, class Y, class... Options>
NORMKIT_INLINE void call_forward(Settings settings, const X& x, const W& weight, const Bias& bias,
                                 const Y& y, const Options&... options) {
  static_assert(Kind != Family::group || !std::is_base_of_v<Fusion, Y>,
                "normkit: GroupNorm takes no sink: its y must be a tensor.");
  if constexpr (First != dynamic) settings.first_axis = First, settings.last_axis = Last;
  const auto& steps = detail::option<OptionKind::then>(options..., no_steps).steps;
  auto p = forward_pipeline<Kind, T, First>(settings, x, weight, bias,
                                            detail::with_steps<T>(steps, sink_of<RealFor<T>>(y)));
  if constexpr (runs_itself<Y>) {
    run_into(std::integral_constant<Family, Kind>{}, y, p, settings, options...);
  } else {
    detail::run<Kind, Temporary>(p, settings, options...);
  }
}
NORMKIT_END_DETAIL
