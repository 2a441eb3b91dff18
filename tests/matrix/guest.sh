#!/usr/bin/env bash
# guest.sh COMPILER: no warning in any header or use, in both standards and with both sets of
# dependencies.
. "$(dirname "$0")/common.sh"
strict="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wundef -Wdouble-promotion -Werror -fopenmp -I$root/include"
if [[ $1 == clang* ]]; then  # Debian installs only one version of clang's OpenMP at a time
  mkdir openmp
  cp /usr/lib/llvm-14/lib/clang/14.0.6/include/omp.h openmp
  strict+=" -isystem openmp"
  export LIBRARY_PATH=/usr/lib/llvm-14/lib
fi
bare="-fno-exceptions -fno-rtti"
for set in debian newest; do
  for standard in c++17 c++20; do
    "$1" $strict ${dependencies[$set]} -std=$standard $([[ $set == newest ]] && echo "$bare") -fsyntax-only "$programs/guest.cpp"
  done
done
for flags in -march=haswell -march=skylake-avx512 -DNORMKIT_NO_SIMD -DNORMKIT_NO_EXTENSIONS; do
  "$1" $strict ${dependencies[debian]} -std=c++17 $flags -DONE_TYPE -fsyntax-only "$programs/guest.cpp"
done

# Headers under detail/ are tried with one compiler, since only their includes can be wrong.
headers=$(cd "$root/include" && find normkit $([[ $1 == g++* ]] || echo -maxdepth 1) -name '*.hpp')
for header in $headers; do
  echo "#include <$header>" >alone.cpp
  "$1" $strict ${dependencies[debian]} -std=c++17 $bare -fsyntax-only alone.cpp
  [[ $header == */detail/* ]] || "$1" $strict ${dependencies[newest]} -std=c++20 -fsyntax-only alone.cpp
done

# Some warnings need the optimizer. Without exceptions, an error is printed and the program aborts.
"$1" $strict ${dependencies[debian]} -std=c++17 $bare -O2 -DONE_TYPE "$programs/guest.cpp" -o guest
status=0
./guest 2>output || status=$?
[[ $status == 134 ]] || fail "the exit status is $status, not that of an abort"
grep "normkit::LayerNorm: axis 5 is out of range" output
