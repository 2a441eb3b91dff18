#!/usr/bin/env bash
# headers.sh OLDEST_GCC: every header compiles alone, and the library beside those of others, under that
# compiler and nvcc, and for macOS.
. "$(dirname "$0")/common.sh"
flags="-std=c++17 -Wall -Wextra -Werror -I$root/include"
for header in $(cd "$root/include" && find normkit -name '*.hpp' -o -name '*.h'); do
  backend=$([[ $header == */simd/* ]] || echo -DNORMKIT_NO_SIMD)  # only their includes can be wrong
  echo "#include <$header>" | g++ $flags ${dependencies[debian]} $backend -fopenmp -fsyntax-only -xc++ -
done
echo "#include <normkit/c.h>" | gcc -std=c99 -Wall -Wextra -Wpedantic -Werror -I"$root/include" -fsyntax-only -xc -

# beside 'INCLUDES' COMPILER FLAGS...
beside() {
  local ours="#include <normkit/shards.hpp>"$'\n'"#include <normkit/c.h>"
  local use="#include \"$programs/consumer.cpp\""
  printf '%s\n' "$1" "$ours" "$use" | "$2" $flags "${@:3}" -fsyntax-only -xc++ -
  printf '%s\n' "$ours" "#ifdef __cpuid" "#error __cpuid leaks" "#endif" "$1" "$use" | "$2" $flags "${@:3}" -fsyntax-only -xc++ -
}
beside $'#include <X11/Xlib.h>\n#include <X11/Xutil.h>\n#include <cpuid.h>' g++
beside $'#include <ggml.h>\n#include <ggml-cpu.h>\n#include <ATen/ATen.h>' g++ -std=c++20 -idirafter "$root/build/peers/include"
# Microsoft's <windows.h> defines min and max. mingw's does so only in C.
beside $'#include <bits/stdc++.h>\n#include <intrin.h>\n#include <windows.h>\n#define min(a, b) (a < b ? a : b)\n#define max(a, b) (a > b ? a : b)' \
  x86_64-w64-mingw32-g++-posix $(cross_flags /usr)

# Only the optimizer finds what it cannot inline across targets.
printf '%s\n' '#pragma GCC target("avx2,fma")' "#include \"$programs/consumer.cpp\"" | g++ $flags -O1 -c -xc++ - -o pragma.o

"$1" -std=c++17 -I"$root/include" ${dependencies[debian]} -fopenmp -fsyntax-only \
  "$programs"/{release_0_1,guest}.cpp "$root/src/normkit_c.cpp"

sed -n '/^```cpp/,/^```$/{/^```$/q;/^```/!p}' "$root/README.md" >readme.cu
nvcc=$(command -v nvcc || echo "$root/build/cuda/bin/nvcc")
"$nvcc" -std=c++17 -O2 -Werror all-warnings -I"$root/include" readme.cu -o readme
./readme | grep -- "-1.342 -0.447 0.447 1.342 -1.342"

for file in "$programs/mixed_units.cpp" "$root/src/normkit_c.cpp"; do
  ZIG_GLOBAL_CACHE_DIR=$work/zig "$root/build/zig/bin/zig" c++ -target aarch64-macos -mcpu=apple_m2 $flags $(cross_flags "$newest") \
    -O1 -c "$file" -o macos.o
done
