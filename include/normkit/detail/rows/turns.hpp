// How the rows of a call take turns to be summed and written. None of it changes a bit.
#pragma once

#include "normkit/detail/rows/loops.hpp"
#include "normkit/detail/simd/cpu.hpp"

NORMKIT_BEGIN_DETAIL
// A row is written right after its sums, or as a later one is summed, or with others that share its
// parameters. Narrow rows go in batches, which share the way to their coefficients. For the last,
// see backward_early.hpp.
enum class Turns : std::uint8_t { singly, overlap, share, batches, early };

// Whether plain rows that are not quite narrow gain from batches too. The more arithmetic they have
// for each byte, the further that holds.
template <class Real>
NORMKIT_INLINE bool are_nearly_narrow(const Job<Real>& job, Index element_bytes, bool centred) {
  if (job.width > chunk_of<Real>(centred, Pass::measure) || job.groups.count < reduced_together ||
      job.traffic.prefetches || !cache_sizes().is_roomy())
    return false;
  const bool are_small = job.width * element_bytes < tuning::nearly_narrow_bytes;
  return job.traffic.leaves_second_level ? are_small && (centred || element_bytes == 2)
                                         : are_small || centred;
}

// What the types of a forward say about its rows. As bits, it reaches a call without a store.
struct RowKind {
  bool centred : 1;
  bool takes_batches : 1;
  bool is_plain : 1;        // it only reads x and stores y
  bool stashes : 1;         // a stash holds only one row; see WaitingRoom
  bool has_two_inputs : 1;  // which share the distance of their requests
  bool has_step_input : 1;  // and so may that
  bool is_light : 1;        // all is in fp32, and no step or sink follows
  bool has_only_steps : 1;  // steps follow, without a second input or a buffer
};

template <class P, bool IsBuffered = P::uses_stash> constexpr RowKind kind_of_rows() {
  if constexpr (P::backward) {
    return {};
  } else {
    using S = decltype(P::source);
    constexpr bool is_direct = !IsBuffered && P::is_stored, has_one_input = operands_in<S> == 1;
    return {P::centred,
            !IsBuffered || !S::reads_sum,
            is_direct && has_one_input,
            S::stashes,
            !has_one_input && !S::stashes,
            !IsBuffered && operands_in<decltype(P::sink)> != 1,
            is_direct && std::is_same_v<Retyped<P, float>, P> && sizeof(typename P::Real) == 4,
            !IsBuffered && !P::is_stored && has_one_input};
  }
}

// As the shortest loops need.
template <class Real> NORMKIT_INLINE bool has_whole_steps(const Job<Real>& job) {
  return job.width % sum_lanes<Real>(false, Pass::measure) == 0;
}

// Whether short rows have so little arithmetic that they wait for the L3. Their reads and writes
// should then alternate.
template <class Real>
NORMKIT_INLINE bool wait_for_third_level(const Job<Real>& job, const Operand& x, RowKind kind) {
  const Traffic traffic = job.traffic;
  if (!traffic.leaves_second_level || !traffic.is_near || traffic.prefetches || !kind.is_light ||
      x.pitch != job.width)
    return false;
  if (kind.has_two_inputs) return job.width <= tuning::widest_alternating_add;
  return !kind.centred && job.width * Index{sizeof(Real)} < tuning::narrow_bytes &&
         stored_tier() == Tier::avx512;
}

NORMKIT_INLINE bool converts_slowly(Index element_bytes) {
  return element_bytes == 2 && stored_tier() != Tier::avx512;
}

// Whether rows wait for memory more than for their coefficients.
template <class Real>
NORMKIT_INLINE bool wait_for_memory(const Job<Real>& job, Index element_bytes, RowKind kind) {
  if (!job.traffic.fetches_output) return job.traffic.streams;
  if (kind.has_two_inputs) return !converts_slowly(element_bytes);
  return kind.is_plain && stored_tier() == Tier::avx512 &&
         (element_bytes > 2 || has_whole_steps(job));
}

template <class Real> NORMKIT_INLINE Turns forward_turns(const Job<Real>& job, const Operand& x,
                                                         const Operand& y, RowKind kind) {
  const Index count = job.groups.count, width = job.width;
  const Index element_bytes = x.bytes_as<Real>(), bytes = width * element_bytes;
  const bool are_few = count <= (converts_slowly(element_bytes) ? tuning::fewest_narrow_rows - 1
                                                                : tuning::most_tiny_rows) &&
                       count * width <= tuning::most_tiny_elements;
  if ((are_few || wait_for_third_level(job, x, kind)) && has_whole_steps(job)) return Turns::singly;
  if (kind.takes_batches && count >= tuning::fewest_narrow_rows &&
      bytes < (wait_for_memory(job, element_bytes, kind) ? tuning::narrow_streamed_bytes
                                                         : tuning::narrow_bytes))
    return Turns::batches;
  if (kind.is_plain && x.pitch == width && are_nearly_narrow(job, element_bytes, kind.centred))
    return Turns::batches;
  if (width <= tuning::long_row_width || element_bytes != sizeof(Real)) return Turns::overlap;
  const Caches caches = cache_sizes();
  const bool is_in_place = y.was_read || y.data == x.data;
  // Light rows are written in place so soon that memory is not left idle for long (Zen 5).
  const bool is_brief =
      is_in_place && job.traffic.is_near && kind.is_light && !(kind.is_plain && kind.centred);
  if (!job.traffic.prefetches || is_brief) {
    const int parameters = kind.centred ? 2 : 1;
    const int inputs = kind.has_two_inputs || kind.has_step_input ? 2 : 1;
    const int in_overlap = 2 * inputs + (is_in_place ? 0 : 1);
    if (caches.holds(in_overlap + parameters, bytes)) return Turns::overlap;
    if (is_in_place || caches.holds(tuning::rows_for_forward_singles + parameters, bytes + 1))
      return Turns::singly;
  }
  const bool has_panels =
      caches.is_roomy() ? job.traffic.leaves_second_level && width >= tuning::narrowest_roomy_panel
                        : width >= tuning::narrowest_panel;
  return has_panels && count >= tuning::rows_in_panel ? Turns::share : Turns::overlap;
}

// A forward's turns, and how it writes a row in the loop that sums a later one.
struct Pace {
  Turns turns = Turns::singly;
  std::uint8_t lag = 1;  // in rows
  bool aligns = false;
  Index requested = 0;  // the elements from either row to what is worth prefetching
};

template <class Real> NORMKIT_NOINLINE Pace pace_of(const Job<Real>& job, const Operand& x,
                                                    const Operand& y, RowKind kind) {
  Pace pace{forward_turns(job, x, y, kind)};
  if (pace.turns == Turns::batches) return pace;
  const Index width = job.width, bytes = x.bytes_as<Real>();
  const bool is_long = width > tuning::long_row_width;
  if (!is_long && !kind.stashes && job.groups.count > 1) pace.lag = tuning::rows_ahead;
  const bool fills_lines = bytes > 2 && stored_tier() == Tier::avx512;
  // Steps then gain more by streaming whole registers than they lose at the seams (Zen 5).
  const bool shuns_pieces =
      kind.has_only_steps && fills_lines && width * bytes > tuning::seamed_line_bytes;
  pace.aligns = y.streams() ? y.stores == Stores::with_seams || shuns_pieces
                            : is_long || (fills_lines && width >= tuning::aligned_line_width);
  const bool shares = kind.has_two_inputs ||
                      (kind.has_step_input && fills_lines && width * bytes > tuning::narrow_bytes);
  if (job.traffic.prefetches)
    pace.requested =
        offset_ahead(0, tuning::prefetch_bytes / (shares ? 2 : 1) / bytes, width, x.pitch);
  return pace;
}

template <class Real>
NORMKIT_INLINE bool goes_in_batches(const Job<Real>& job, const Operand& x, RowKind kind) {
  return pace_of(job, x, x, kind).turns == Turns::batches;
}
NORMKIT_END_DETAIL
