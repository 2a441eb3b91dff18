#!/usr/bin/env bash
# suite.sh NAME: unit tests in another build.
. "$(dirname "$0")/common.sh"
export NORMKIT_TEST_CASES=300
compiler=clang++-14 backends=("") launcher= options=() filter='*'
case $1 in
  address)
    flags="-O1 -fno-inline -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    files="accuracy;block;cases;errors;fusions;memory;properties;shards;steps" backends=(portable avx2 avx512)
    filter='-Accuracy.EveryWidthAndType:Accuracy.HostileRowsSideBySide' ;;
  threads)
    flags="-O1 -g1 -fsanitize=thread -DNORMKIT_NO_AVX512" files="threads" ;;
  scalar)
    flags="-O1 -DNORMKIT_NO_SIMD" files="accuracy;block;cases;conversions;properties" ;;
  newest)  # also the only build of the row loops on SSE2
    compiler=clang++-19 flags="-O1 -DNORMKIT_NO_RUNTIME_DISPATCH" options=(-DCMAKE_PREFIX_PATH="$newest")
    files="accuracy;block;cases;conversions;eigen;executors;fusions;memory;properties" ;;
  neon)
    compiler=aarch64-linux-gnu-g++ flags="-O1 $(cross_flags /usr)" files="block;cases;conversions;properties"
    launcher="qemu-aarch64 -L /usr/aarch64-linux-gnu" NORMKIT_TEST_CASES=100
    options=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON
             -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -DFETCHCONTENT_SOURCE_DIR_NORMKIT_XSIMD="$work/cross"
             -DFETCHCONTENT_SOURCE_DIR_NORMKIT_GOOGLETEST=/usr/src/googletest)
    ln -s . cross/include ;;
  *) fail "unknown suite $1" ;;
esac
cmake -S "$root" -B build -DCMAKE_CXX_COMPILER=$compiler -DCMAKE_CXX_FLAGS="$flags" -DNORMKIT_TEST_FILES="$files" \
  -DNORMKIT_BUILD_EXAMPLES=OFF -DNORMKIT_BUILD_BENCHMARKS=OFF -DNORMKIT_WARNINGS_AS_ERRORS=ON "${options[@]}" >/dev/null
cmake --build build --target normkit_tests
# The sanitizers of clang 14 cannot cope with the widest address randomization.
[[ $flags != *sanitize* ]] || ! setarch -R true 2>/dev/null || launcher="setarch -R"
for backend in "${backends[@]}"; do
  env ${backend:+NORMKIT_TEST_BACKEND=$backend} $launcher build/tests/normkit_tests --gtest_brief=1 \
    --gtest_filter="$filter" || [[ $? == 77 ]]
done
