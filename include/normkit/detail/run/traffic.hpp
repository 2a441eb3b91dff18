// What a large call does about the caches. None of it changes a bit.
#pragma once

#include "normkit/detail/ops/tile.hpp"
#include "normkit/detail/run/cpu.hpp"
#include "normkit/detail/stats/stats.hpp"

NORMKIT_BEGIN_DETAIL
// Streaming pays only for an output that cannot stay in cache, and whose lines were not just read.
// A pipeline visits its inputs first.
struct ChooseStreams : SkipsNone {
  using SkipsNone::operator();
  bool is_large, streams;
  Index element_bytes;
  int inputs;
  const void* input[most_operands];

  template <class T, Shape Kind, bool Optional>
  NORMKIT_INLINE void operator()(Tensor<T, Kind, Optional>& tensor, const char*, Pass) {
    if (Kind == Shape::like_x && tensor.is_present()) add(tensor, sizeof(T), std::is_const_v<T>);
  }
  NORMKIT_NOINLINE void add(Operand& operand, Index bytes, bool is_input) {
    element_bytes += bytes;
    if (is_input) input[inputs++] = operand.data;
    operand.streams = is_large;
    for (int k = 0; k < inputs; ++k) operand.streams &= input[k] != operand.data;
    streams |= operand.streams;
  }
};

// Marks the outputs that stream. x has `size` elements.
template <class P> NORMKIT_NOINLINE Traffic choose_traffic(P& p, Index size) {
  const Caches caches = cache_sizes();
  const Index usable = lesser(Index{caches.third} / tuning::sharers_of_third_level,
                              Index{caches.second} * tuning::most_second_levels);
  ChooseStreams choice{};
  for (int pass = 0; pass < 2; ++pass, choice.inputs = 0) {
    choice.is_large = size * choice.element_bytes > usable * 1024;
    p.visit(choice);
  }
  return {choice.is_large, choice.streams};
}
NORMKIT_END_DETAIL
