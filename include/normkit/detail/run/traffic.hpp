// What a large call does about the caches. None of it changes a bit.
#pragma once

#include "normkit/detail/run/cpu.hpp"
#include "normkit/detail/strided/operands.hpp"

NORMKIT_BEGIN_DETAIL
// Streaming pays only for an output that cannot stay in cache, and whose lines were not just read.
// A pipeline visits its inputs first.
struct ChooseStreams : AnyVisitor {
  bool is_large, streams;
  Index element_bytes;
  int inputs;
  const void* input[most_operands];

  static void choose(AnyVisitor& visitor, Operand& operand, const OperandKind& kind, const char*,
                     Pass) {
    if (kind.shape != Shape::like_x || operand.layout == nullptr) return;
    auto& self = static_cast<ChooseStreams&>(visitor);
    self.element_bytes += kind.element_bytes;
    if (!kind.written) self.input[self.inputs++] = operand.data;
    operand.streams = self.is_large;
    for (int k = 0; k < self.inputs; ++k) operand.streams &= self.input[k] != operand.data;
    self.streams |= operand.streams;
  }
};

// Marks the outputs that stream. x has `size` elements.
NORMKIT_NOINLINE inline Traffic choose_traffic(Walk walk, void* pipeline, Index size) {
  const Caches caches = cache_sizes();
  const Index usable = lesser(Index{caches.third} / tuning::sharers_of_third_level,
                              Index{caches.second} * tuning::most_second_levels);
  ChooseStreams choice{};
  choice.add = &ChooseStreams::choose;
  for (int pass = 0; pass < 2; ++pass, choice.inputs = 0) {
    choice.is_large = size * choice.element_bytes > usable * 1024;
    walk(pipeline, choice);
  }
  return {choice.is_large, choice.streams};
}
NORMKIT_END_DETAIL
