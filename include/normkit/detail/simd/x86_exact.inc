// Division and square root for any x86 register. They are GNU assembly because -ffast-math turns
// the intrinsics into estimates. Included inside a backend's namespace, with NORMKIT_VEX set to 1
// where the backend has AVX.

template <class Real, class Register> NORMKIT_HOT Register exact_quotient(Register a, Register b) {
#if NORMKIT_VEX
  if constexpr (sizeof(Real) == 4) __asm__("vdivps {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
  if constexpr (sizeof(Real) == 8) __asm__("vdivpd {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
#else
  if constexpr (sizeof(Real) == 4) __asm__("divps {%1, %0|%0, %1}" : "+x"(a) : "x"(b));
  if constexpr (sizeof(Real) == 8) __asm__("divpd {%1, %0|%0, %1}" : "+x"(a) : "x"(b));
#endif
  return a;
}

template <class Real, class Register> NORMKIT_HOT Register exact_root(Register a) {
#if NORMKIT_VEX
  if constexpr (sizeof(Real) == 4) __asm__("vsqrtps %0, %0" : "+v"(a));
  if constexpr (sizeof(Real) == 8) __asm__("vsqrtpd %0, %0" : "+v"(a));
#else
  if constexpr (sizeof(Real) == 4) __asm__("sqrtps %0, %0" : "+x"(a));
  if constexpr (sizeof(Real) == 8) __asm__("sqrtpd %0, %0" : "+x"(a));
#endif
  return a;
}

#undef NORMKIT_VEX
