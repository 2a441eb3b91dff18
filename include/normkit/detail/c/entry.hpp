// The functions of <normkit/c.h>. One translation unit of a program includes this.
#pragma once

#include <csetjmp>

#include "normkit/detail/c/matrices.hpp"

NORMKIT_BEGIN_DETAIL
template <class Pipeline> struct CallFromC {
  Pipeline p;  // first, so that its address is the call's
  Family family;
  const TypedKernel* typed;
  Kernels<float> kernels;

  // Tells the operands what their types do not, and puts a typed row kernel among the others.
  const Kernels<float>& complete(Operands& operands) {
    for (int k = 0; k < operands.count; ++k) {
      OperandInfo& info = operands.of[k];
      if (info.storage != Storage::wide) info.element_bytes = 2;
      if (info.repeats) info.shape = Shape::scalar, info.name = info.written ? "dgain" : "gain";
    }
    if (typed == nullptr) return kernels;
    kernels.rows = typed->rows;
    kernels.row_kind = typed->row_kind, kernels.row_widths = typed->row_widths;
    return kernels;
  }
};

inline const Kernels<float>& describe_forward(void* given, const Geometry& geometry,
                                              Operands& operands) {
  auto& call = *static_cast<CallFromC<AnyForward<>>*>(given);
  const ListedSink& sink = call.p.sink;
  const bool centred = is_centred(call.family);
  call.kernels = describe<AnyForward<>>(given, geometry, operands);
  if (sink.is_direct()) {
    call.kernels = centred ? kernels_for_this_cpu<AnyForward<true, DirectSink>>()
                           : kernels_for_this_cpu<AnyForward<false, DirectSink>>();
  } else {
    if (!centred) call.kernels = kernels_for_this_cpu<AnyForward<false>>();
    call.kernels.phases = sink.last_phase();
    call.kernels.surveys = sink.format == NORMKIT_I8;
  }
  if (call.p.source.rounding != call.p.source.kept.storage)
    operands.key = 0;  // the sum is unrounded
  return call.complete(operands);
}

inline const Kernels<float>& describe_backward(void* given, const Geometry& geometry,
                                               Operands& operands) {
  auto& call = *static_cast<CallFromC<AnyBackward<>>*>(given);
  call.kernels = describe<AnyBackward<>>(given, geometry, operands);
  if (!is_centred(call.family)) call.kernels = kernels_for_this_cpu<AnyBackward<false>>();
  // Without row kernels, C++ widens even a GroupNorm, whose copies then order its gradients' sums.
  call.kernels.widened = !has_row_kernels();
  return call.complete(operands);
}

// `stopped` is the row at which a kernel has already stopped, or -1.
NORMKIT_NOINLINE inline void read_and_run(const normkit_forward_args* args, Index stopped) {
  ArgumentReader reader(args, false);
  CallFromC<AnyForward<>> call;
  read_pipeline(reader, *args, call.p);
  Extras<float> extras;
  reader.read_extras(*args, extras);
  call.family = reader.family;
  call.typed = find_typed(typed_forwards, typed_key(is_centred(call.family), call.p));
  Geometry geometry{};
  const bool dense =
      call.typed != nullptr && call.family != Family::group &&
      is_dense<true, AnyDenseCheck<false>>(call.family, call.p, extras, reader.settings, geometry);
  // A larger call does not notice the general way, which also chooses its traffic.
  const Index size = reader.x().size;
  if (NORMKIT_LIKELY(stopped < 0 && dense && size < tuning::cached_elements &&
                     !extras.executor.takes(size, false) &&
                     call.typed->row_widths.include(geometry.width))) {
    Job<float> job = extras.job(call.family, reader.settings, geometry);
    stopped = run_dense<true>(call.p, extras.executor, job, *call.typed);
    if (NORMKIT_LIKELY(stopped == finished)) return;
  }
  run_any(&describe_forward, &call, reader.x(), call.family, reader.settings, extras, stopped);
}

NORMKIT_INLINE void call_from_c(const normkit_forward_args* args) {
  const Index stopped = args != nullptr ? run_if_matrices(*args) : -1;
  if (NORMKIT_UNLIKELY(stopped != finished)) read_and_run(args, stopped);
}

inline void call_from_c(const normkit_backward_args* args) {
  ArgumentReader reader(args, true);
  CallFromC<AnyBackward<>> call;
  read_pipeline(reader, *args, call.p);
  Extras<float> extras;
  reader.read_extras(*args, extras);
  call.family = reader.family;
  call.typed = find_typed(typed_backwards, typed_key(is_centred(call.family), call.p));
  run_any(&describe_backward, &call, reader.x(), call.family, reader.settings, extras, -1);
}

inline thread_local char last_error[message_bytes];

NORMKIT_COLD inline normkit_status failed(normkit_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

#if NORMKIT_EXCEPTIONS
template <class Args> NORMKIT_INLINE normkit_status status_of(const Args* args) {
  try {
    call_from_c(args);
    return NORMKIT_OK;
  } catch (const Error& error) {
    return failed(NORMKIT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return failed(NORMKIT_OUT_OF_MEMORY, no_memory);
  } catch (...) {
    return failed(NORMKIT_POOL_FAILED, "normkit: the pool threw an exception");
  }
}
#else
// A call fails only before it has made an object with a destructor, so it can be left by a jump.
inline thread_local std::jmp_buf* way_out = nullptr;

inline void leave_call(const char* message, bool lacks_memory) {
  if (way_out != nullptr)
    std::longjmp(*way_out,
                 failed(lacks_memory ? NORMKIT_OUT_OF_MEMORY : NORMKIT_INVALID_ARGUMENT, message));
}
inline const bool leaves_calls = (before_abort = &leave_call) != nullptr;

template <class Args> normkit_status status_of(const Args* args) {
  std::jmp_buf here;
  std::jmp_buf* const outer = way_out;
  way_out = &here;
  switch (setjmp(here)) {
    case NORMKIT_OK: return call_from_c(args), way_out = outer, NORMKIT_OK;
    case NORMKIT_OUT_OF_MEMORY: return way_out = outer, NORMKIT_OUT_OF_MEMORY;
    default: return way_out = outer, NORMKIT_INVALID_ARGUMENT;
  }
}
#endif
NORMKIT_END_DETAIL

// NOLINTBEGIN(misc-definitions-in-headers)
normkit_status normkit_forward(const normkit_forward_args* args) {
  return normkit::detail::status_of(args);
}
normkit_status normkit_backward(const normkit_backward_args* args) {
  return normkit::detail::status_of(args);
}
const char* normkit_last_error() { return normkit::detail::last_error; }
const char* normkit_backend() { return normkit::detail::backend_name(); }
// NOLINTEND(misc-definitions-in-headers)
