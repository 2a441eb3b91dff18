// Every tuning constant, with its reason. Those marked "bits" are part of the summation order or
// decide which formula a group takes: changing one changes results in the last place.
#pragma once

#include "normkit/detail/base/compiler.hpp"

namespace normkit::detail::tuning {

// Bits. A sum runs in lanes that span this many bytes: two AVX-512 registers, or four of AVX2. A
// pass with a single sum takes twice as many, so that both keep four FMAs in flight.
inline constexpr int sum_bytes = 128;

// Bits. A lane adds this many values in plain fp32 before the chunk's sum is carried with
// compensation. That keeps the error of a sum within half of what the accuracy promise allows.
inline constexpr int sum_depth = 16;

// Bits. The backward multiplies an error in the mean by up to sqrt(width), so beyond this width it
// wants a pivot that is closer to the mean than one standard deviation.
inline constexpr Index strict_centring_width = 64;

// Bits. A narrower group has shorter sums, so its pivot may be further: up to two deviations at
// this width. Its mean is often beyond one by chance, and each such group would be measured twice.
inline constexpr Index loosest_centring_width = 16;

// Bits. Two passes centre any group and two more rescale it. The rest is a guard against cycles.
inline constexpr int most_extra_passes = 6;

// Bits. Rows added to the parameter gradients in fp32 before they move to double totals: the
// worst case, 31 roundings, just fits the promise.
inline constexpr int rows_per_flush = 32;

// A model's matrix products push a norm's weights and output out of the caches and the TLB. A dense
// call requests this much of each during its checks. One token requests more of its weights while
// it is summed, but not all, which would hold up the sum. They save up to a third (Zen 3).
inline constexpr Index requested_first_bytes = 512;
inline constexpr Index requested_bytes_per_element = 1;

// A row is written this many rows after it was summed, to hide the way from its sums to its
// coefficients. A long one hides that by itself, and repays the steps that align its stores. So
// does one of the last width, where each store fills a cache line with fp32 (Zen 5).
inline constexpr Index rows_ahead = 2;
inline constexpr Index long_row_width = 1024;
inline constexpr Index aligned_line_width = 512;

// In cache, that overlap needs L1 to hold all its fp32 rows and the parameters. Otherwise rows go
// singly, if they are in place or L1 holds more than this many. That saves up to a third (Zen 5).
inline constexpr Index rows_for_forward_singles = 1;

// Other fp32 rows go in panels from this width. With a large L1 they do so from the second, and
// only beyond L2. That saves a tenth to a third. More rows gain little, and nor do 16 bits (Zen 3
// to 5).
inline constexpr Index narrowest_panel = 2560;
inline constexpr Index narrowest_roomy_panel = 3072;
inline constexpr Index rows_in_panel = 4;

// Rows below this size find their coefficients in batches, if there are enough to repay one. From
// the second size on they gain more by streaming, where they can. Where they cannot, the requests
// of a batch from memory would crowd L1, which costs up to half as much again (Zen 5).
inline constexpr Index narrow_bytes = 1024;
inline constexpr Index narrow_streamed_bytes = 512;
inline constexpr Index fewest_narrow_rows = 4;

// A roomy L1 also holds a batch of plain rows below this size, or of a LayerNorm's up to it. In
// cache that saves up to a quarter, and a third where their means are large (Zen 5).
inline constexpr Index nearly_narrow_bytes = 2048;

// A batch in which this many rows need a pivot is measured again as a whole (Zen 5).
inline constexpr int fewest_shared_pivots = 5;

// A GroupNorm's rows up to this power of two would leave half of each block or more empty. Packing
// them saves two fifths to three quarters (Zen 5). A vector must have as many lanes.
inline constexpr int widest_packed = 8;

// In place, narrow rows with a masked store take this many turns, or two from half a block (Zen 5).
inline constexpr int most_turns_in_place = 4;

// One token's few heads go one by one, which runs less cold code and saves up to a third. More of
// them would gain as much where that code comes from memory, but hot, fall behind a plain loop
// (Zen 5). With AVX2, 16-bit heads gain only while they are too few for a batch (Zen 3).
inline constexpr Index most_tiny_rows = 8;
inline constexpr Index most_tiny_elements = 1024;

// With AVX-512, a plain RMSNorm in fp32 has a loop for this many. It saves up to two fifths where
// code is cold, and hot costs up to a tenth. Other types would lose a third there (Zen 5).
inline constexpr Index most_token_heads = 32;
inline constexpr Index most_token_elements = 4096;

// Between L2 and memory, the narrow fp32 rows of a plain RMSNorm go singly too, and those of an add
// up to this width. That saves up to a fifth (Zen 5).
inline constexpr Index widest_alternating_add = 512;

// In cache, the next batch of rows up to this size is summed while the roots are taken, which saves
// a tenth to a fifth. Two batches of wider ones, or of rows with gaps, would crowd L1 (Zen 5).
inline constexpr Index early_sum_bytes = 512;

// The lanes of each sum that wait for the end of such a batch. All of them would be a tenth faster,
// but take a dense call beyond 2 KiB of stack, even in RMSNorm.
inline constexpr int waiting_lane_bytes = 16;

// A backward sums narrow rows of this many elements before it writes them. More would leave L1
// between their two passes (Zen 3 and 5, Ice Lake).
template <class Real> inline constexpr Index short_batch_elements = 6144 / sizeof(Real);

// In cache, two 16-bit rows of this width gain more from one loop that sums both (Zen 5).
inline constexpr Index narrowest_summed_pair = 256;

// In cache and with AVX-512, a batch of fp32 rows up to this width is written in columns, one block
// of all at a time. That saves up to a sixth, but wider ones would lose as much (Zen 5).
template <class Real> inline constexpr Index widest_in_columns = 384 / sizeof(Real);

// From this width a backward in cache instead writes each row as it sums the next. Narrower rows
// gain more by sharing their reductions, up to twice this with two sums or AVX2 (Zen 3 to 5). So do
// those that go in columns, unless they are whole blocks from beyond L2.
inline constexpr Index narrowest_overlap = 64;

// That needs L1 to hold this many rows (Zen 3 to 5). While it holds the second number, RMSNorm's go
// singly with AVX-512, which saves a tenth unless a thread shares the core (Zen 5).
inline constexpr Index rows_for_overlap = 8;
inline constexpr Index rows_for_singles = 4;

// Between those two, rows that suit early terms save up to a quarter with them. Beyond L2 they do
// so until L1 holds this many, but only beyond this size (Zen 5).
inline constexpr Index rows_for_overlap_beyond_second_level = 10;
inline constexpr Index narrowest_early_bytes = 4096;

// Where L1 cannot hold this many, the sums leave only about so much of each row's end there. To
// write that first saves up to a sixth (Zen 5).
inline constexpr Index rows_for_plain_order = 4;
inline constexpr Index warm_elements = 2048;

// From memory, rows of this size overlap in any type, which saves a tenth to a half. From the
// second width, fp32 rows are faster in pairs. With a roomy L1, AMD then reads them up to a third
// sooner without any request (Zen 5).
inline constexpr Index narrowest_overlap_bytes = 256;
inline constexpr Index narrowest_pair_from_memory = 2048;

// A long batch stays in L2 from its measuring, where nothing was saved, to its partial blocks.
inline constexpr Index long_batch_elements = 32768;

// Bits. Fewer rows than this repay neither a call of the row kernel nor a copy of their parameters,
// if another loop has more.
inline constexpr Index enough_rows = 16;

// Bits. Where that other loop steps over a few narrow heads, they take turns of this many rows, so
// that memory is read once. That saves a fifth beyond L2 (Zen 3). A forward from memory does so
// for any fewer heads that a gap follows, which saves up to two thirds (Zen 5).
inline constexpr Index widest_head = 256;
inline constexpr Index rows_in_turn = 64;

// In cache, the heads of a token that has this many elements repay a pass of their own. That saves
// up to half where tokens lie a multiple of 4 KiB apart (Zen 5).
inline constexpr Index fewest_token_elements = 512;

// From memory up to this many do so. They request the token that is the second number of heads
// later, as do those of a backward. That saves up to three quarters (Zen 5).
inline constexpr Index most_heads = 128;
inline constexpr Index heads_ahead = 64;

// From this width on, the lines of a tile, a backward's rows and rows that stream are aligned too.
inline constexpr Index aligned_store_width = 256;
inline constexpr Index cache_line = 64;

// A shorter line whose ends are not aligned loses more there than it gains by streaming. Nor does
// this much of a quantizer's output repay its copy (Zen 5).
inline constexpr Index seamed_line_bytes = 2048;

// fp32 can stream in pieces of this size, to which malloc aligns. Lines without gaps then have no
// such ends, which saves short ones up to half. In 16 bits, pieces would cost a tenth (Zen 5).
inline constexpr Index streamed_piece_bytes = 16;

// A call can count on this share of the L3, and on no more than so many L2s of it (Zen 4 and 5,
// Ice Lake). Beyond that its outputs bypass the cache, and its inputs are requested ahead. A call
// with fewer elements than the last constant fits any CPU.
inline constexpr Index sharers_of_third_level = 4;
inline constexpr Index most_second_levels = 16;
inline constexpr Index cached_elements = Index{1} << 17;

// The CPU cannot foresee the short lines of a strip, so they are always requested. Large calls do
// so a strip or band ahead: on Intel from this factor below that size (Ice Lake), and on AMD from
// this factor above it, as such requests cost up to a quarter while the L3 has the lines (Zen 3).
// With a roomy L1 they start at that size, which saves a backward up to a third (Zen 5).
inline constexpr Index factor_for_strips = 2;

// Threads that share a call count on this factor more of the L3, as they also share the way to
// memory. That saves a tenth to a half (Zen 3 and 5). Where that way is idle it can cost a fifth.
inline constexpr Index factor_for_threads = 2;

// Otherwise a column requests one this far to its side, and a line one this far below (Zen 3).
inline constexpr Index near_request_elements = 32;
inline constexpr Index near_request_lines = 4;

// How far ahead, which the two inputs of a backward or an add share, as with AVX-512 do those of a
// step on fp32 rows that are not narrow. Ice Lake and Zen 4 are level from half of it. Twice as
// much crowds Zen 5's L1.
inline constexpr Index prefetch_bytes = 8192;

// An L2 can wait for more lines at once than an L1, which saves Zen 4 a quarter. But with an L1 of
// this many KiB, AMD is a sixth faster when rows go straight there (Zen 5).
inline constexpr int roomy_first_level = 48;

// It drops some of those requests, though. A loop in fp32 that does little but stream repeats each
// this much later, which saves a twentieth to a fifth (Zen 5).
inline constexpr Index repeated_request_bytes = 2048;

// With a smaller L1, fp32 rows go on from L2 to L1 this far ahead, which saves a tenth (Zen 4).
inline constexpr Index second_step_bytes = 2048;

// An added gradient does so this far ahead, where pairs of rows request nothing else (Zen 5).
inline constexpr Index addend_step_bytes = 1024;

// With channels last, a strip spans this many bytes of sums. Memory is then read in long pieces,
// and their coefficients just fit the stack of a traversal.
inline constexpr Index channel_strip_bytes = 2048;

// Bits. There the chunks of this many positions are added in fp32, and then in double. That takes
// about as many roundings as the tree and the compensation of a row. All strips take such a band
// before any takes the next.
inline constexpr Index positions_per_total = 128;

// A block of this many lines is written with one load of its coefficients and parameters. Lines
// that stream go singly: a load would wait for the store that lies a multiple of 4 KiB above it,
// which takes up to four times as long (Zen 3).
inline constexpr Index column_lines = 16;

// And groups of this many elements stay in L2 between their passes. That pays where they span
// enough channels to be read in long pieces (Ice Lake).
inline constexpr Index reread_elements = Index{1} << 17;
inline constexpr Index fewest_reread_channels = 256;

// Rows that are gated, rotated or quantized wait in this much stack between their passes, and wider
// ones go in pieces. It is the most that leaves a call within 48 KiB.
inline constexpr Index waiting_bytes = 32768;

// A stash has room for even its widest rows to follow one another this many times.
inline constexpr Index fewest_sliding_rows = 8;

// Q8_0 and Q8_K take wider rows than these in pieces, whose buffer then stays in L1. That saves up
// to a fifth. One token starts sooner, as each line of its buffer is cold (Zen 5).
inline constexpr Index widest_quantized_row = 7168;
inline constexpr Index widest_quantized_token = 3072;
inline constexpr Index quantized_piece = 2048;

// Q8_0 finds this many scales before it uses the first, which then waits for no division.
inline constexpr Index scales_together = 128;

// Bits. A strip of neighbouring groups spans eight cache lines. Wider strips stream better, but
// their statistics take 11 times this much stack.
inline constexpr int strip_bytes = 512;

// A run of this many strips repays a short first one that aligns the others (Zen 5).
inline constexpr Index fewest_aligned_strips = 6;

// Bits. With fewer neighbours a strip is mostly padding. Long groups are rather transposed, up to
// the second number unless they fill their blocks, or the third if each line is converted (Zen 3).
inline constexpr Index fewest_neighbours = 4;
inline constexpr Index fewest_padded_neighbours = 22;
inline constexpr Index fewest_widened_neighbours = 64;

// Bits. A tile that is transposed has room for this many lines, which share their cache lines. It
// is copied in pieces of this many elements: more could overfill one set of L1 (Zen 3).
inline constexpr Index transposed_lines = 24;
inline constexpr Index transposed_elements = 8;

// Bits. The stack of a traversal on tiles, which holds a chunk of five tensors that are not
// contiguous. The sums of a strip, or a buffer of the second size, take their share of it.
inline constexpr Index staging_bytes = 24576;
inline constexpr Index tile_buffer_bytes = 16384;

// Bits. The terms of a gain's gradient take scratch for a whole row, up to this width.
inline constexpr Index widest_gain_row = 8192;

// Bits. Along groups, a batch holds about this many elements: enough to repay the staging of a
// tile, and few enough to stay in L2 between the passes.
inline constexpr Index along_elements = 16384;

// Bits. Runs within a group that are shorter than this are copied together before they are written.
inline constexpr Index short_run = 16;

// Bits. Runs with the same parameters, as in one group whose channels are last, are joined to lines
// of up to a chunk, while that leaves a group this many lines to share the parameters' copies.
inline constexpr Index fewest_joined_lines = 8;

// Jobs with fewer elements (a backward's count twice) stay on the calling thread. Waking a sleeping
// pool can take half as long as the first; a pool that spins between jobs repays the second. Bits,
// for the first: it also decides on slabs. With nk::part, heads count as large from there on.
inline constexpr Index parallel_elements = Index{1} << 20;
inline constexpr Index spinning_parallel_elements = Index{1} << 16;

// A task's first rows are only measured and its last only written, so tasks are small just while
// there are few of them. The most tasks are enough to balance a large machine.
inline constexpr Index task_elements = Index{1} << 14;
inline constexpr Index most_small_tasks = 16;
inline constexpr Index large_task_elements = Index{1} << 17;
inline constexpr Index most_tasks = 256;

// Narrow strips read memory in short pieces, so they are cut only to make this many tasks.
inline constexpr Index most_narrow_strips = 4;

// Bits. The backward sums parameter gradients in slabs that depend on the shape alone. Each slab
// has totals to clear and merge, which this many rows make negligible; the most slabs bound the
// scratch memory, and with it the threads that a backward can use.
inline constexpr Index slab_rows = 64;
inline constexpr Index most_slabs = 32;

// Bits. A large job of few rows still gets some slabs, at a cost of four rows each.
inline constexpr Index fewest_slab_rows = 16;
inline constexpr Index most_thin_slabs = 4;

// Steps after which the search for an overlap gives up, and the call is allowed.
inline constexpr int overlap_search_steps = 1 << 16;

// The panel of normalized rows before a matrix product fills a quarter of a 1 MiB L2. Eigen packs
// the matrix again for every panel, so a wide matrix gets more rows, up to the most.
inline constexpr Index panel_bytes = Index{1} << 18;
inline constexpr Index panel_rows_per_column = 4;
inline constexpr Index most_panel_rows = 2048;

}  // namespace normkit::detail::tuning
