#!/usr/bin/env bash
# Every way of depending on normkit, as a new user would try it.
. "$(dirname "$0")/common.sh"
check() { [[ $("$1") == "normkit 0.1.0 gives 0.6 0.8" ]] || fail "$1 printed $("$1")"; }

# configure NAME 'CMAKE LINES' OPTIONS...
configure() {
  mkdir "$1"
  cat >"$1/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)
enable_testing()
$2
add_executable(consumer "$programs/consumer.cpp")
target_link_libraries(consumer PRIVATE normkit::normkit)
if(OPTIONAL)
  target_link_libraries(consumer PRIVATE normkit::eigen normkit::openmp)
  target_compile_definitions(consumer PRIVATE WITH_OPTIONAL_TARGETS)
endif()
END
  cmake -S "$1" -B "$1/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:3}" >"$1/log" 2>&1
}
consume() {
  configure "$@" || fail "$(cat "$1/log")"
  cmake --build "$1/build" >/dev/null
  check "$1/build/consumer"
}
refuse() {
  ! configure "${@:2}" || fail "$2 was configured"
  tr -s ' \n' ' ' <"$2/log" | grep -F "$1" >/dev/null || fail "$(cat "$2/log")"
}

mkdir source
cp -r "$root"/{CMakeLists.txt,LICENSE,cmake,include} source
git -C source init -q
git -C source add .
git -C source -c user.name=test -c user.email=test@example.invalid commit -qm "A copy"
cmake -S source -B package -DNORMKIT_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF >/dev/null
cmake --install package --prefix "$work/first" >/dev/null
mv first moved

consume installed "find_package(normkit 0.1 REQUIRED COMPONENTS eigen openmp)" -DCMAKE_PREFIX_PATH="$work/moved" -DOPTIONAL=ON
(cd package && cpack >/dev/null && tar xf normkit-0.1.0.tar.gz)
consume archive "find_package(normkit REQUIRED)" -DCMAKE_PREFIX_PATH="$work/package/normkit-0.1.0;$newest"
consume fetched "include(FetchContent)
FetchContent_Declare(normkit GIT_REPOSITORY file://$work/source GIT_TAG $(git -C source rev-parse HEAD))
FetchContent_MakeAvailable(normkit)" -DOPTIONAL=ON

# As a subproject it adds no test, flag, install rule or unprefixed option.
consume subdirectory "add_subdirectory($work/source normkit)"
ctest --test-dir subdirectory/build -N | grep "Total Tests: 0" >/dev/null
! grep -E '"command":.* -(O|W|m|f|D)' subdirectory/build/compile_commands.json || fail "a flag reached the parent"
! grep -E '^\w+:BOOL' subdirectory/build/CMakeCache.txt | grep -vE '^(NORMKIT|CMAKE)_' || fail "an option lacks the prefix"
cmake --install subdirectory/build --prefix "$work/nothing" >/dev/null
[[ ! -e nothing ]] || fail "the subproject installed files"

consume parents_targets "add_library(xsimd INTERFACE)
target_include_directories(xsimd SYSTEM INTERFACE $newest/include)
add_library(Eigen3::Eigen INTERFACE IMPORTED)
target_include_directories(Eigen3::Eigen INTERFACE $newest/include/eigen3)
add_subdirectory($work/source normkit)" -DOPTIONAL=ON
grep -F "$newest/include " parents_targets/build/compile_commands.json | grep -F "$newest/include/eigen3" >/dev/null

# A local copy stands in for the download.
without_xsimd=-DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON
consume downloaded "add_subdirectory($work/source normkit)" $without_xsimd -DFETCHCONTENT_SOURCE_DIR_NORMKIT_XSIMD="$newest"
grep -F "$newest/include" downloaded/build/compile_commands.json >/dev/null
refuse libxsimd-dev no_download "add_subdirectory($work/source normkit)" $without_xsimd -DNORMKIT_FETCH_DEPENDENCIES=OFF
refuse libxsimd-dev no_xsimd "find_package(normkit REQUIRED)" $without_xsimd -DCMAKE_PREFIX_PATH="$work/moved"
refuse libeigen3-dev no_eigen "find_package(normkit REQUIRED COMPONENTS eigen)" -DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON \
  -DCMAKE_PREFIX_PATH="$work/moved"

export PKG_CONFIG_PATH=$work/moved/share/pkgconfig
[[ $(pkg-config --modversion normkit) == 0.1.0 ]]
g++ -std=c++17 $(pkg-config --cflags normkit) "$programs/consumer.cpp" -o by_pkg_config
check ./by_pkg_config
g++ -std=c++17 -O2 -I"$root/include" "$programs/consumer.cpp" -o by_include
check ./by_include

# Each example builds alone when copied. The usual build runs them.
for example in "$root"/examples/*.cpp; do
  cp "$example" copied.cpp
  mpicxx -std=c++17 -Imoved/include ${dependencies[debian]} -fsyntax-only copied.cpp
done
