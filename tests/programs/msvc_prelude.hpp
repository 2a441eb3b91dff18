// Microsoft's headers cannot be had here, so clang in MSVC mode reads those of mingw-w64 first.
// What follows then sees the macros of clang-cl, or with AS_MSVC those of MSVC itself.
#pragma once

#pragma push_macro("_MSC_VER")
#undef _MSC_VER
#undef _MSC_EXTENSIONS
#define __declspec(attribute) __declspec(attribute)
#define __STRICT_ANSI__
#define sincos not_microsofts
#define sincosf not_microsofts_f
#define _INC_SETJMP
using jmp_buf = void*;
#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cfenv>
#include <cinttypes>
#include <cmath>
#include <complex>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <vector>
#pragma pop_macro("_MSC_VER")
#undef sincos
#undef sincosf
#undef __GNUC__
#undef __MINGW32__

#ifdef AS_MSVC
// clang has no intrinsics without their flags, but MSVC would not have these macros.
#include <immintrin.h>
#undef __clang__
#undef __x86_64__
#undef __SSE3__
#undef __SSSE3__
#undef __SSE4_1__
#undef __SSE4_2__
#undef __AVX__
#undef __AVX2__
#undef __FMA__
#undef __F16C__
#undef __AVX512F__
#undef __AVX512BW__
#undef __AVX512CD__
#undef __AVX512DQ__
#undef __AVX512VL__
#endif

// What its runtime library would bring.
extern "C" {
int _fltused;
}
namespace std {
const nothrow_t nothrow{};
void __throw_length_error(const char*) { abort(); }
void __throw_bad_alloc() { abort(); }
void __throw_bad_array_new_length() { abort(); }
}  // namespace std
void* operator new(std::size_t bytes) { return std::malloc(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
