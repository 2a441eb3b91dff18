// Which backends a translation unit holds, and how a file of kernels is compiled for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "normkit/detail/base/bits.hpp"
#include "normkit/detail/base/tuning.hpp"
#include "normkit/float16.hpp"

// The first target is the one that the compiler's flags guarantee. 128 is the portable backend.
#if !NORMKIT_X86 || !defined(__AVX2__) || !NORMKIT_FMA || !(defined(__F16C__) || NORMKIT_MSVC)
#define NORMKIT_FIRST_TARGET 128
#elif defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define NORMKIT_FIRST_TARGET 512
#else
#define NORMKIT_FIRST_TARGET 256
#endif

// Wider ones are compiled beside it, and chosen at run time.
#if !NORMKIT_X86 || !(NORMKIT_GNU || NORMKIT_MSVC) || defined(NORMKIT_NO_RUNTIME_DISPATCH)
#define NORMKIT_LAST_TARGET NORMKIT_FIRST_TARGET
#elif defined(NORMKIT_NO_AVX512) && NORMKIT_FIRST_TARGET < 512
#define NORMKIT_LAST_TARGET 256
#else
#define NORMKIT_LAST_TARGET 512
#endif

#define NORMKIT_PORTABLE (NORMKIT_FIRST_TARGET == 128)
#define NORMKIT_AVX2 (NORMKIT_FIRST_TARGET <= 256 && NORMKIT_LAST_TARGET >= 256)
#define NORMKIT_AVX512 (NORMKIT_LAST_TARGET == 512)

// With AVX but not AVX2, xsimd falls back on its SSE functions. Unless they are inlined, their AVX
// copies would replace those of baseline units at link time, so such a debug build goes scalar.
#if defined(__AVX__) && defined(__NO_INLINE__)
#define NORMKIT_XSIMD 0
#else
#define NORMKIT_XSIMD (NORMKIT_PORTABLE && (NORMKIT_X86 || NORMKIT_NEON || NORMKIT_WASM))
#endif

#if NORMKIT_X86
#include <immintrin.h>
#endif
// g++ does not align the stack for AVX on Windows (its bug 54412), yet moves registers to it as if
// it did. These have the assembler emit the moves that take any address, and are as fast.
#if NORMKIT_LAST_TARGET > 128 && NORMKIT_GNU && defined(_WIN64) && !defined(__clang__)
#define NORMKIT_ALIAS(from, to) ".macro " from " operands:vararg\n" to " \\operands\n.endm\n"
__asm__(".ifndef normkit_unaligned\n.set normkit_unaligned, 1\n"                     //
        NORMKIT_ALIAS("vmovaps", "vmovups") NORMKIT_ALIAS("vmovapd", "vmovupd")      //
        NORMKIT_ALIAS("vmovdqa", "vmovdqu") NORMKIT_ALIAS("vmovdqa32", "vmovdqu32")  //
        NORMKIT_ALIAS("vmovdqa64", "vmovdqu64") ".endif");
#endif

// In MSVC mode, that of clang before 19 leaves out what the flags do not enable. Order matters.
#if NORMKIT_LAST_TARGET > 128 && defined(_MSC_VER) && defined(__clang__)
#include <smmintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>

#include <avx512fintrin.h>

#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlintrin.h>
#endif

// Each opens a backend's namespace before its target region: from version 14, g++ defines the
// features' macros inside the region, which would change the name of NORMKIT_BUILD.
#define NORMKIT_BEGIN_128 NORMKIT_OPEN(portable)
#define NORMKIT_BEGIN_256 NORMKIT_OPEN(avx2) NORMKIT_BEGIN_TARGET("avx2,fma,f16c")
#define NORMKIT_BEGIN_512 \
  NORMKIT_OPEN(avx512) NORMKIT_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#define NORMKIT_OPEN(name) NORMKIT_BEGIN_DETAIL namespace name {
// clang-format off
#define NORMKIT_END_128 } NORMKIT_END_DETAIL
// clang-format on
#define NORMKIT_END_256 NORMKIT_END_128 NORMKIT_END_TARGET
#define NORMKIT_END_512 NORMKIT_END_256

// Code from here to end_kernels.inc is compiled for NORMKIT_TARGET, which that file moves on.
#define NORMKIT_TARGET NORMKIT_FIRST_TARGET
#define NORMKIT_BEGIN_KERNELS NORMKIT_FOR_TARGET(NORMKIT_BEGIN_, NORMKIT_TARGET)
#define NORMKIT_FOR_TARGET(macro, bits) NORMKIT_FOR_BITS(macro, bits)
#define NORMKIT_FOR_BITS(macro, bits) macro##bits

NORMKIT_BEGIN_DETAIL
// Stands in a count's place for "all lanes", so that whole blocks carry no mask.
struct Whole {};

// A count that one register holds, so that a block can spare its second.
struct Few {
  int count;

  NORMKIT_HOT operator int() const { return count; }
};

// How a loop stores whole blocks to an output that streams. A try first tests the address. Pieces
// need less alignment, and where a loop only waits for memory can be a tenth faster. But they take
// up to a third longer beside seams or much arithmetic, and where it writes several rows (Zen 5).
// The widest are registers where the address allows, and else pieces.
enum class Streaming : std::uint8_t {
  never,
  try_registers,
  try_pieces,
  try_widest,
  registers,
  pieces,
  widest
};

// Selects the overload for an element type.
template <class T> struct As {};

// The lanes of the widest block. Buffers are padded to them.
inline constexpr int most_lanes = 32;
NORMKIT_END_DETAIL
