normkit_need_googletest()

add_library(normkit_test_calls STATIC support/backward.cpp support/forward.cpp support/generate.cpp
            support/problem.cpp support/tensor.cpp)
target_include_directories(normkit_test_calls PUBLIC .)
target_compile_definitions(normkit_test_calls PUBLIC NORMKIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(normkit_test_calls PUBLIC normkit::normkit Threads::Threads)

# These hold no kernel, and would be most of the time of an unoptimized or sanitized run.
if(NOT MSVC)
  set_source_files_properties(support/generate.cpp support/oracle.cpp support/problem.cpp support/tensor.cpp
                              PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()

set(NORMKIT_TEST_FILES "*" CACHE STRING "Which of tests/unit/<name>_test.cpp to build")
list(TRANSFORM NORMKIT_TEST_FILES REPLACE ".+" "unit/\\0_test.cpp" OUTPUT_VARIABLE patterns)
file(GLOB unit_tests CONFIGURE_DEPENDS ${patterns})
add_executable(normkit_tests ${unit_tests} support/main.cpp support/oracle.cpp)
if(unit_tests MATCHES fusions_test)
  target_sources(normkit_tests PRIVATE support/fused.cpp)
endif()
if(unit_tests MATCHES "/c_test")
  # A shared library would keep its own choice of backend.
  target_sources(normkit_tests PRIVATE $<TARGET_OBJECTS:normkit_c>)
endif()
if(unit_tests MATCHES "/c_test|memory_test|steps_test")
  target_sources(normkit_tests PRIVATE support/allocations.cpp)
endif()
target_link_libraries(normkit_tests PRIVATE normkit_test_calls normkit::eigen normkit::openmp GTest::gtest)

# These instantiate many of the same kernels, so they are compiled as two halves of equal cost.
option(NORMKIT_UNITY_TESTS "Compile the unit tests in a few large files" ON)
set_target_properties(normkit_tests PROPERTIES UNITY_BUILD ${NORMKIT_UNITY_TESTS} UNITY_BUILD_MODE GROUP)
foreach(name accuracy blocks cases conversions eigen errors executors fusions interface large properties threads)
  set_source_files_properties(unit/${name}_test.cpp PROPERTIES UNITY_GROUP plain_calls)
endforeach()
foreach(name block c memory shards steps)
  set_source_files_properties(unit/${name}_test.cpp PROPERTIES UNITY_GROUP fused_calls)
endforeach()
set_source_files_properties(support/fused.cpp support/main.cpp PROPERTIES UNITY_GROUP fused_calls)

option(NORMKIT_QUICK_TESTS "Run the tests as suits an unoptimized build" OFF)
if(NORMKIT_QUICK_TESTS)
  foreach(shard RANGE 15)
    add_test(NAME unit.${shard} COMMAND normkit_tests --gtest_brief=1 --gtest_filter=-Large.*)
    set_tests_properties(unit.${shard} PROPERTIES ENVIRONMENT "NORMKIT_TEST_CASES=100;GTEST_TOTAL_SHARDS=16;GTEST_SHARD_INDEX=${shard}")
  endforeach()
else()
  foreach(backend portable avx2 avx512)
    add_test(NAME unit.${backend} COMMAND normkit_tests --gtest_brief=1)
    set_tests_properties(unit.${backend} PROPERTIES ENVIRONMENT NORMKIT_TEST_BACKEND=${backend} SKIP_RETURN_CODE 77)
  endforeach()
endif()

add_executable(normkit_release_0_1 programs/release_0_1.cpp)
target_link_libraries(normkit_release_0_1 PRIVATE normkit::eigen normkit::openmp Threads::Threads)
add_test(NAME release_0_1 COMMAND normkit_release_0_1)

if(TARGET OpenMP::OpenMP_CXX AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_executable(normkit_product programs/product.cpp)
  target_link_libraries(normkit_product PRIVATE normkit::eigen normkit::openmp)
  target_link_options(normkit_product PRIVATE LINKER:--wrap=malloc)
  target_compile_definitions(normkit_product PRIVATE NORMKIT_NO_SIMD)  # which compiles fastest
  add_test(NAME product COMMAND normkit_product)
  set_tests_properties(product PROPERTIES PASS_REGULAR_EXPRESSION "1 thread, the same bits, and bad_alloc arrives")
endif()

# For ./dev lint: the whole interface under strict warnings, and the matrix's other programs.
add_library(normkit_strict OBJECT EXCLUDE_FROM_ALL programs/guest.cpp)
target_link_libraries(normkit_strict PRIVATE normkit::eigen normkit::openmp)
target_compile_options(normkit_strict PRIVATE -Wpedantic -Wconversion -Wshadow -Wundef -Wdouble-promotion -Werror)
target_compile_definitions(normkit_strict PRIVATE ONE_TYPE)
add_library(normkit_programs OBJECT EXCLUDE_FROM_ALL programs/consumer.cpp programs/fingerprint.cpp
            programs/mixed_units.cpp programs/one_token.cpp programs/stack.cpp programs/upper_halves.cpp programs/wrong_types.cpp)
target_link_libraries(normkit_programs PRIVATE normkit::eigen)

add_subdirectory(matrix)
