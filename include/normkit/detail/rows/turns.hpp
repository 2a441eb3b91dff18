// How the rows of a call take turns to be summed and written. None of it changes a bit.
#pragma once

#include "normkit/detail/rows/loops.hpp"
#include "normkit/detail/simd/cpu.hpp"

NORMKIT_BEGIN_DETAIL
// A row is written right after its sums, or as a later one is summed, or with others that share its
// parameters. Narrow rows go in batches, which share the way to their coefficients.
enum class Turns { singly, overlap, share, batches };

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

// For a forward with elements of so many bytes, and with one sum or two. It `is_plain` if it only
// reads an x without gaps and stores y.
template <class Real> NORMKIT_NOINLINE Turns forward_turns(const Job<Real>& job,
                                                           Index element_bytes, int terms,
                                                           bool is_plain) {
  const Index count = job.groups.count, width = job.width, bytes = width * element_bytes;
  const bool converts_slowly = element_bytes == 2 && current_tier() != Tier::avx512;
  if (count <= (converts_slowly ? tuning::fewest_narrow_rows - 1 : tuning::most_tiny_rows) &&
      count * width <= tuning::most_tiny_elements &&
      width % sum_lanes<Real>(false, Pass::measure) == 0)
    return Turns::singly;
  if (count >= tuning::fewest_narrow_rows &&
      bytes < (job.traffic.streams ? tuning::narrow_streamed_bytes : tuning::narrow_bytes))
    return Turns::batches;
  if (is_plain && are_nearly_narrow(job, element_bytes, terms > 1)) return Turns::batches;
  if (width <= tuning::long_row_width || element_bytes != sizeof(Real)) return Turns::overlap;
  const Caches caches = cache_sizes();
  if (!job.traffic.prefetches) {
    if (caches.holds(tuning::rows_for_forward_overlap + terms, bytes)) return Turns::overlap;
    if (caches.holds(tuning::rows_for_forward_singles + terms, bytes + 1)) return Turns::singly;
  }
  const bool has_panels =
      caches.is_roomy() ? job.traffic.leaves_second_level && width >= tuning::narrowest_roomy_panel
                        : width >= tuning::narrowest_panel;
  return has_panels && count >= tuning::rows_in_panel ? Turns::share : Turns::overlap;
}
NORMKIT_END_DETAIL
