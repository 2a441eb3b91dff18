# Uses the parent project's targets first, then installed packages, then pinned releases.

# Sets <name>_SOURCE_DIR. With HEADERS_ONLY the release's own CMake is not run.
function(normkit_fetch name package url sha256)
  if(NOT NORMKIT_FETCH_DEPENDENCIES)
    message(FATAL_ERROR "normkit needs ${name}. Install it (${package}), "
                        "or set NORMKIT_FETCH_DEPENDENCIES=ON to download it.")
  endif()
  message(STATUS "normkit: downloading ${name}. To avoid that, install it (${package}).")
  include(FetchContent)
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  if("HEADERS_ONLY" IN_LIST ARGN)
    set(options SOURCE_SUBDIR no-build)
  endif()
  FetchContent_Declare(normkit_${name} URL ${url} URL_HASH SHA256=${sha256} ${options})
  FetchContent_MakeAvailable(normkit_${name})
  set(${name}_SOURCE_DIR ${normkit_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# An installed normkit finds xsimd again by itself, so the link holds only in the build tree.
function(normkit_use_xsimd target)
  include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/normkitFindXsimd.cmake)
  if(normkit_xsimd)
    target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:${normkit_xsimd}>)
  else()
    normkit_fetch(xsimd "8.1 or newer; apt: libxsimd-dev, conda-forge: xsimd"
                  https://github.com/xtensor-stack/xsimd/archive/refs/tags/14.2.0.tar.gz
                  21e841ab684b05331e81e7f782431753a029ef7b7d9d6d3ddab837e7782a40ee HEADERS_ONLY)
    target_include_directories(${target} SYSTEM INTERFACE $<BUILD_INTERFACE:${xsimd_SOURCE_DIR}/include>)
  endif()
endfunction()

function(normkit_need_eigen)
  if(NOT TARGET Eigen3::Eigen)
    find_package(Eigen3 QUIET NO_MODULE)
  endif()
  if(NOT TARGET Eigen3::Eigen)
    normkit_fetch(eigen "apt: libeigen3-dev, conda-forge: eigen"
                  https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
                  8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72 HEADERS_ONLY)
    add_library(Eigen3::Eigen INTERFACE IMPORTED)
    target_include_directories(Eigen3::Eigen INTERFACE ${eigen_SOURCE_DIR})
  endif()
endfunction()

function(normkit_need_googletest)
  find_package(GTest QUIET)
  if(NOT TARGET GTest::gtest)
    set(INSTALL_GTEST OFF)
    set(BUILD_GMOCK OFF)
    normkit_fetch(googletest "apt: libgtest-dev, conda-forge: gtest"
                  https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
                  8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
  endif()
endfunction()

function(normkit_need_benchmark)
  find_package(benchmark QUIET)
  set(benchmark_VERSION "${benchmark_VERSION}" PARENT_SCOPE)
  if(NOT TARGET benchmark::benchmark)
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    normkit_fetch(benchmark "apt: libbenchmark-dev, conda-forge: benchmark"
                  https://github.com/google/benchmark/archive/refs/tags/v1.8.3.tar.gz
                  6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce)
  endif()
endfunction()
