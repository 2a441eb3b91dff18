#!/usr/bin/env bash
# guest.sh debian|newest COMPILER: no warning in any use. Old compilers get C++17 and Debian's
# dependencies, and new ones C++20, the newest dependencies and no exceptions.
. "$(dirname "$0")/common.sh"
strict="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wundef -Wdouble-promotion -Werror -I$root/include ${dependencies[$1]}"
strict+=$([[ $1 == newest ]] && echo " -std=c++20 -fno-exceptions -fno-rtti" || echo " -std=c++17")
[[ $2 != *clang* || $1 == debian ]] || strict+=" -Wl,-rpath,$(dirname "$2")/../lib -Qunused-arguments"
compile() { "$compiler" $strict "$@"; }
compiler=$2

compile -fopenmp -fsyntax-only "$programs/guest.cpp"
compile -fsyntax-only "$root/src/normkit_c.cpp"
for flags in -march=skylake-avx512 -DNORMKIT_NO_SIMD "-march=haswell -DNORMKIT_NO_EXTENSIONS"; do
  compile -fopenmp $flags -DONE_TYPE -fsyntax-only "$programs/guest.cpp"
done
[[ $1 == newest ]] || exit 0

# Some warnings need the optimizer. Without exceptions, an error is printed and the program aborts.
compile -fopenmp -O2 -DONE_TYPE -march=haswell -DNORMKIT_NO_RUNTIME_DISPATCH "$programs/guest.cpp" -o guest
status=0
./guest 2>output || status=$?
[[ $status == 134 ]] || fail "the exit status is $status, not that of an abort"
grep "normkit::LayerNorm: axis 5 is out of range" output
