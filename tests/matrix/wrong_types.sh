#!/usr/bin/env bash
# Wrong types, and an xsimd that is too old, give their sentence as the first error.
. "$(dirname "$0")/common.sh"
flags="-std=c++17 -I$root/include ${dependencies[debian]}"
compile() { g++ $flags -fsyntax-only "$programs/wrong_types.cpp" "$@"; }
expect() {
  ! compile "${@:2}" 2>errors || fail "${*:2} compiled"
  grep -m1 "error" errors | grep -F -- "$1" >/dev/null || fail "${*:2} gave $(grep -m1 error errors)"
}
compile -DCASE=0
sed -nE 's|^#(el)?if CASE == ([0-9]+) +// (.*)|\2 \3|p' "$programs/wrong_types.cpp" >cases
[[ $(wc -l <cases) == $(grep -c "CASE ==" "$programs/wrong_types.cpp") ]] || fail "a case lacks its sentence"
grep '^#include' "$programs/wrong_types.cpp" >includes.hpp
g++ $flags -DNORMKIT_NO_SIMD includes.hpp  # precompiled, as they would be most of each case's time
while read -r number sentence; do expect "$sentence" -DCASE="$number" -DNORMKIT_NO_SIMD -include includes.hpp; done <cases

mkdir -p old/xsimd
printf '#define XSIMD_VERSION_MAJOR 7\n#define XSIMD_VERSION_MINOR 6\n' >old/xsimd/xsimd.hpp
expect "normkit needs xsimd 8.1 or newer" -Iold

# Every macro that the library defines has its prefix.
! grep -rhE '^\s*#\s*define' "$root/include" | grep -v 'define NORMKIT_' || fail "a macro lacks the prefix"
