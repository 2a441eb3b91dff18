// The floor: a job's bytes, moved with no arithmetic but a xor.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include "harness/job.hpp"

namespace bench {
namespace {

using Vector = xsimd::batch<std::int32_t>;
constexpr Index line = 64;

template <bool Streaming> void store(char* to, Vector value) {
#if defined(__AVX512F__)
  if (Streaming) return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), value);
#elif defined(__AVX__)
  if (Streaming) return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), value);
#elif defined(__SSE2__)
  if (Streaming) return _mm_stream_si128(reinterpret_cast<__m128i*>(to), value);
#endif
  value.store_unaligned(reinterpret_cast<std::int32_t*>(to));
}

Vector load(const char* from) {
  return Vector::load_unaligned(reinterpret_cast<const std::int32_t*>(from));
}

char* line_of(void* data) {
  return static_cast<char*>(data) - reinterpret_cast<std::uintptr_t>(data) % line;
}

template <bool Streaming, int Read, int Written>
void move_bytes(const Job& job, Index begin, Index end) {
  constexpr Index ahead = Written == 1 ? 1024 : 8192;
  const char* const x = line_of(job.x);
  const char* const other = line_of(job.other);
  char* const out = line_of(job.out);
  char* const side = line_of(job.side);
  // Two outputs take turns: streaming a line to each in turn can take 7 times as long.
  constexpr Index turn = Written == 1 ? line : 32 * line;
  for (Index first = begin; first < end; first += turn) {
    const Index last = Written == 1 ? first + turn : std::min(first + turn, end);
    for (char* const to : {out, side}) {
      for (Index i = first; i < last; i += line) {
        if (Streaming && to == out) __builtin_prefetch(x + i + ahead);
        if (Streaming && to == out && Read == 2) __builtin_prefetch(other + i + ahead);
        // A line at a time, because streaming stores are slow where lines are left half full.
        Vector values[line / sizeof(Vector)];
        Index at = i;
        for (Vector& value : values)
          value = Read == 2 ? load(x + at) ^ load(other + at) : load(x + at), at += sizeof(Vector);
        at = i;
        for (const Vector& value : values) store<Streaming>(to + at, value), at += sizeof(Vector);
      }
      if (Written == 1) break;
    }
  }
  if (Streaming) __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

// For a quantized output: one line is written for every few that are read.
template <bool Streaming> void shrink_bytes(const Job& job, Index begin, Index end) {
  constexpr Index ahead = 1024;
  const Index ratio = job.element_bytes();
  const char* const x = line_of(job.x);
  char* const out = line_of(job.out);
  for (Index to = begin / ratio / line * line, from = to * ratio; from + ratio * line <= end;
       to += line) {
    Vector all(0);
    for (const Index last = from + ratio * line; from < last; from += sizeof(Vector)) {
      __builtin_prefetch(x + from + ahead);
      all ^= load(x + from);
    }
    for (Index k = 0; k < line; k += sizeof(Vector)) store<Streaming>(out + to + k, all);
  }
  if (Streaming) __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void copy_bytes(const Job& job, Index begin, Index end) {
  std::memcpy(line_of(job.out) + begin, line_of(job.x) + begin, end - begin);
}

Run in_shares(const Job& job, void (*move)(const Job&, Index, Index)) {
  if (!job.writes_tensor() && !job.is_quantized() && job.op != Op::rms_read) return {};
  return {[&job, move, lines = job.size() * job.element_bytes() / line] {
    if (job.threads == 1) {
      move(job, 0, lines * line);
    } else {
#pragma omp parallel for num_threads(job.threads)
      for (int share = 0; share < job.threads; ++share) {
        move(job, lines * share / job.threads * line, lines * (share + 1) / job.threads * line);
      }
    }
    if (job.op == Op::rms_read) read_output(job);
  }};
}

template <bool Streaming> Run prepare(const Job& job) {
  if (job.is_quantized()) return in_shares(job, shrink_bytes<Streaming>);
  return in_shares(job, job.tensors_written() == 2 ? move_bytes<Streaming, 2, 2>
                        : job.tensors_read() == 2  ? move_bytes<Streaming, 2, 1>
                                                   : move_bytes<Streaming, 1, 1>);
}

Run prepare_memcpy(const Job& job) {
  return job.tensors_read() == 1 && !job.is_quantized() ? in_shares(job, copy_bytes) : Run{};
}

const bool entered = enter({"copy", Kind::floor, prepare<false>}) &&
                     enter({"streaming copy", Kind::floor, prepare<true>}) &&
                     enter({"memcpy", Kind::floor, prepare_memcpy});

}  // namespace

void read_output(const Job& job) {
  const char* const out = line_of(job.out);
  Vector all(0);
  for (Index i = 0, end = job.size() * job.element_bytes(); i < end; i += sizeof(Vector))
    all ^= load(out + i);
  benchmark::DoNotOptimize(all);
}

}  // namespace bench
