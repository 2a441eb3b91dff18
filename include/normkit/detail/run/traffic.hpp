// What a large call does about the caches. None of it changes a bit.
#pragma once

#include "normkit/detail/simd/cpu.hpp"
#include "normkit/detail/strided/operands.hpp"

NORMKIT_BEGIN_DETAIL
// Marks the output that streams. That pays only for one that cannot stay in cache, whose lines were
// not just read, and whose rows suit it. Traversals ask again for their own lines. A fused sum that
// streams too saves a fifth on Zen 5, but takes up to 7 times as long on Zen 3, where the two start
// alike in their pages.
NORMKIT_NOINLINE inline Traffic choose_traffic(Operands& operands, const Geometry& geometry,
                                               bool backward, bool has_threads) {
  if (geometry.x->size < tuning::cached_elements) return {};
  const Caches caches = cache_sizes();
  const Index usable = caches.usable();
  Index bytes = 0;
  for (int k = 0; k < operands.count; ++k) {
    OperandInfo& info = operands.of[k];
    if (!may_be_like_x(info.shape) && info.covered == 0) continue;
    for (const OperandInfo& in : operands)
      info.was_read |= info.written && !in.written && in.data == info.data;
    info.in(operands.pipeline).was_read = info.was_read;
    if (!info.was_read) bytes += info.layout->size * info.element_bytes;
  }
  const bool is_amd = caches.is_amd != 0;
  const bool is_near = is_amd && caches.is_roomy();
  const Index for_strips = !is_amd   ? usable / tuning::factor_for_strips
                           : is_near ? usable
                                     : usable * tuning::factor_for_strips;
  const Index for_rows = has_threads ? usable * tuning::factor_for_threads : usable;
  Traffic traffic{};
  traffic.prefetches_strips = bytes > for_strips * 1024;
  traffic.prefetches = bytes > for_rows * 1024;
  traffic.leaves_second_level = bytes > Index{caches.second} * 1024;
  traffic.is_near = is_near, traffic.has_threads = has_threads;
  // The lines of a strip are not groups, so the width says nothing about them.
  const int rank = geometry.x->rank;
  const bool has_strips =
      geometry.channel_groups > 0 ? geometry.last > 1 : geometry.last < rank - 1;
  for (int k = 0; traffic.prefetches && !traffic.streams && k < operands.count; ++k) {
    OperandInfo& info = operands.of[k];
    if (!info.written || !(info.is_quantized() || may_be_like_x(info.shape))) continue;
    if (info.shape == Shape::sum) traffic.streams_sum = is_near && !info.was_read;
    if (info.shape == Shape::sum || info.was_read) continue;
    info.pitch = geometry.width;
    info.in(operands.pipeline).stores = info.stores =
        has_strips ? Stores::with_seams : stores_for_rows(info, info, geometry.width, backward);
    traffic.streams = info.streams();
    traffic.fetches_output = !traffic.streams && !backward && bytes > Index{caches.third} * 1024;
  }
  return traffic;
}
NORMKIT_END_DETAIL
