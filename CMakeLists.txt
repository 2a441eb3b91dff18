cmake_minimum_required(VERSION 3.21)

file(STRINGS include/normkit/version.hpp normkit_version REGEX "^#define NORMKIT_VERSION_")
string(REGEX MATCHALL "[0-9]+" normkit_version "${normkit_version}")
list(JOIN normkit_version "." normkit_version)
project(normkit VERSION ${normkit_version} LANGUAGES CXX
        DESCRIPTION "Header-only normalization kernels for CPUs")

option(NORMKIT_BUILD_TESTS "Build normkit's tests" ${PROJECT_IS_TOP_LEVEL})
option(NORMKIT_BUILD_BENCHMARKS "Build normkit's benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(NORMKIT_BUILD_EXAMPLES "Build normkit's examples" ${PROJECT_IS_TOP_LEVEL})
option(NORMKIT_INSTALL "Add normkit's install rules" ${PROJECT_IS_TOP_LEVEL})
option(NORMKIT_FETCH_DEPENDENCIES "Download pinned releases of what is not installed" ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

add_library(normkit INTERFACE)
add_library(normkit::normkit ALIAS normkit)
target_compile_features(normkit INTERFACE cxx_std_17)
target_include_directories(normkit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
normkit_use_xsimd(normkit)

if(NORMKIT_BUILD_TESTS OR NORMKIT_BUILD_BENCHMARKS OR NORMKIT_BUILD_EXAMPLES)
  normkit_need_eigen()
  include(cmake/Development.cmake)
endif()
set(normkit_target_scope GLOBAL)
include(cmake/normkitOptionalTargets.cmake)

if(NORMKIT_INSTALL)
  include(cmake/Install.cmake)
endif()
if(NORMKIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NORMKIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(NORMKIT_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
