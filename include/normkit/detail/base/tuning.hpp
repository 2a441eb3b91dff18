// Every tuning constant, with its reason. Those marked "bits" are part of the summation order or
// decide which formula a group takes: changing one changes results in the last place.
#pragma once

#include "normkit/detail/base/compiler.hpp"

namespace normkit::detail::tuning {

// Bits. The lanes of a block on every backend: one AVX-512 register, two of AVX2, four of NEON.
inline constexpr int lanes = 16;

// Bits. A lane adds 16 values in plain fp32 before its total is carried with compensation. That
// caps the error of a sum at 16 roundings, half of what the accuracy promise allows.
inline constexpr Index chunk = 256;

// Bits. The backward multiplies an error in the mean by up to sqrt(width), so beyond this width it
// wants a pivot that is closer to the mean than one standard deviation.
inline constexpr Index strict_centring_width = 64;

// Bits. Two passes centre any group and two more rescale it. The rest is a guard against cycles.
inline constexpr int most_extra_passes = 6;

// Bits. Rows added to the parameter gradients in fp32 before they move to double totals: the
// worst case, 31 roundings, just fits the promise.
inline constexpr int rows_per_flush = 32;

// Rows are measured in batches, to share one reduction and one square root. A batch is read again
// to be written; beyond this size the shared work is already negligible, and it only crowds L2.
inline constexpr Index batch_bytes = 32768;

// The widest rows still go in pairs, which halves the pauses between batches.
inline constexpr int fewest_batch_rows = 2;

// From this width on, a short first step aligns the stores of a row to cache lines. In narrower
// rows the extra step costs more than the split stores.
inline constexpr Index aligned_store_width = 256;
inline constexpr Index cache_line = 64;

// Outputs bypass the cache once they and the inputs exceed half of a 32 MiB L3. Until then they can
// stay there, for the next operator to find.
inline constexpr Index streaming_bytes = Index{16} << 20;

// From this size of x on, rows are requested a little ahead of their sums: by about the latency of
// memory times one core's bandwidth. Below it they are mostly in cache, and requests only take load
// slots.
inline constexpr Index prefetching_bytes = Index{8} << 20;
inline constexpr Index prefetch_bytes = 1024;

// A gated or quantized row up to this width is kept on the stack between its passes.
inline constexpr Index stash_elements = 8192;

// Bits. A strip of neighbouring groups spans eight cache lines. Wider strips stream better, but
// each tensor that needs converting takes 16 such lines of stack.
inline constexpr int strip_bytes = 512;

// With fewer neighbours a strip is mostly padding. Groups narrower than narrow_group are taken as
// strips even if that means gathering, because one reduction for each would cost more.
inline constexpr Index fewest_neighbours = 4;
inline constexpr Index narrow_group = 32;

// Jobs with fewer elements (a backward's count twice) stay on the calling thread. Waking a sleeping
// pool can take half as long as the first; a pool that spins between jobs repays the second.
inline constexpr Index parallel_elements = Index{1} << 20;
inline constexpr Index spinning_parallel_elements = Index{1} << 16;

// A task's first batch is only measured and its last only written, so tasks are small just while
// there are few of them. The most tasks are enough to balance a large machine.
inline constexpr Index task_elements = Index{1} << 14;
inline constexpr Index most_small_tasks = 16;
inline constexpr Index large_task_elements = Index{1} << 17;
inline constexpr Index most_tasks = 256;

// Bits. The backward sums parameter gradients in slabs that depend on the shape alone. Each slab
// has totals to clear and merge, which this many rows make negligible; the most slabs bound the
// scratch memory, and with it the threads that a backward can use.
inline constexpr Index slab_rows = 64;
inline constexpr Index most_slabs = 32;

// Steps after which the search for an overlap gives up, and the call is allowed.
inline constexpr int overlap_search_steps = 1 << 16;

// The panel of normalized rows before a matrix product fills a quarter of a 1 MiB L2. Eigen packs
// the matrix again for every panel, so a wide matrix gets more rows, up to the most.
inline constexpr Index panel_bytes = Index{1} << 18;
inline constexpr Index panel_rows_per_column = 4;
inline constexpr Index most_panel_rows = 2048;

}  // namespace normkit::detail::tuning
