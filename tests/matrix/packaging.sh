#!/usr/bin/env bash
# Every way of depending on normkit, as a new user would try it.
. "$(dirname "$0")/common.sh"
check() { [[ $("$1") == "normkit 0.2.0 gives 0.6 0.8" ]] || fail "$1 printed $("$1")"; }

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
cp -r "$root"/{CMakeLists.txt,LICENSE,cmake,include,src} source
git -C source init -q
git -C source add .
git -C source -c user.name=test -c user.email=test@example.invalid commit -qm "A copy"
cmake -S source -B package -DNORMKIT_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF >/dev/null
cmake --install package --prefix "$work/first" >/dev/null
mv first moved

consume installed "find_package(normkit 0.1 REQUIRED COMPONENTS eigen openmp)" -DCMAKE_PREFIX_PATH="$work/moved" -DOPTIONAL=ON
(cd package && cpack >/dev/null && tar xf normkit-0.2.0.tar.gz)
consume archive "find_package(normkit REQUIRED)" -DCMAKE_PREFIX_PATH="$work/package/normkit-0.2.0;$newest"
consume fetched "include(FetchContent)
FetchContent_Declare(normkit GIT_REPOSITORY file://$work/source GIT_TAG $(git -C source rev-parse HEAD))
FetchContent_MakeAvailable(normkit)" -DOPTIONAL=ON

# As a subproject it adds no test, flag, install rule or unprefixed option.
consume subdirectory "add_subdirectory($work/source normkit)"
ctest --test-dir subdirectory/build -N | grep "Total Tests: 0" >/dev/null
! grep CMAKE_INSTALL_LIBDIR subdirectory/build/CMakeCache.txt || fail "the parent's install directories were set"
! grep -E '"command":.* -(O|W|m|f|D).*consumer' subdirectory/build/compile_commands.json || fail "a flag reached the parent"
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
refuse "c needs normkit to be built" no_c "find_package(normkit REQUIRED COMPONENTS c)" -DCMAKE_PREFIX_PATH="$work/moved"

# Ubuntu 22.04's xsimd is passed over.
mkdir -p old/lib/cmake/xsimd
echo "add_library(xsimd INTERFACE IMPORTED)" >old/lib/cmake/xsimd/xsimdConfig.cmake
echo "set(PACKAGE_VERSION 7.6.0)" >old/lib/cmake/xsimd/xsimdConfigVersion.cmake
refuse "8.1 or newer" old_xsimd "add_subdirectory($work/source normkit)" -DNORMKIT_FETCH_DEPENDENCIES=OFF \
  -DCMAKE_FIND_ROOT_PATH="$work/old" -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY -DCMAKE_PREFIX_PATH=/

export PKG_CONFIG_PATH=$work/moved/share/pkgconfig
[[ $(pkg-config --modversion normkit) == 0.2.0 ]]
g++ -std=c++17 $(pkg-config --cflags normkit) "$programs/consumer.cpp" -o by_pkg_config
check ./by_pkg_config
g++ -std=c++17 -O2 -I"$root/include" "$programs/consumer.cpp" -o by_include
check ./by_include

# normkit::c from a project in C alone. The build without exceptions must still report errors.
mkdir in_c
cat >in_c/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.21)
project(in_c C)
find_package(normkit 0.2 REQUIRED COMPONENTS c)
add_executable(program "$root/examples/plain_c.c")
target_link_libraries(program PRIVATE normkit::c)
END
for shared in OFF ON; do
  cmake -B package -S source -DNORMKIT_SHARED=$shared -DCMAKE_CXX_FLAGS="-O0 -DNORMKIT_NO_SIMD -fno-exceptions" >/dev/null
  cmake --build package >/dev/null
  cmake --install package --prefix "$work/first" >/dev/null
  mv first c_$shared
  cmake -S in_c -B in_c/$shared -DCMAKE_PREFIX_PATH="$work/c_$shared" $without_xsimd &>/dev/null
  cmake --build in_c/$shared >/dev/null
  gcc "$root/examples/plain_c.c" $(PKG_CONFIG_PATH=c_$shared/lib/pkgconfig pkg-config --cflags --libs normkit-c) -o in_c/by_pkg_config
  for program in $shared/program by_pkg_config; do
    LD_LIBRARY_PATH=c_$shared/lib in_c/$program | grep "Refused: normkit::RMSNorm: weight has shape"
  done
done

# Each example builds alone when copied. The usual build runs them.
for example in "$root"/examples/*.cpp; do
  cp "$example" copied.cpp
  mpicxx -std=c++17 -Imoved/include ${dependencies[debian]} -fsyntax-only copied.cpp
done
