normkit_need_googletest()

add_library(normkit_test_calls STATIC support/backward.cpp support/forward.cpp support/generate.cpp
            support/problem.cpp support/tensor.cpp)
target_include_directories(normkit_test_calls PUBLIC .)
target_compile_definitions(normkit_test_calls PUBLIC NORMKIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(normkit_test_calls PUBLIC normkit::normkit Threads::Threads)

set(NORMKIT_TEST_FILES "*" CACHE STRING "Which of tests/unit/<name>_test.cpp to build")
list(TRANSFORM NORMKIT_TEST_FILES REPLACE ".+" "unit/\\0_test.cpp" OUTPUT_VARIABLE patterns)
file(GLOB unit_tests CONFIGURE_DEPENDS ${patterns})
add_executable(normkit_tests ${unit_tests} support/main.cpp support/oracle.cpp)
if(unit_tests MATCHES fusions_test)
  target_sources(normkit_tests PRIVATE support/fused.cpp)
endif()
if(unit_tests MATCHES memory_test)
  target_sources(normkit_tests PRIVATE support/allocations.cpp)
endif()
target_link_libraries(normkit_tests PRIVATE normkit_test_calls normkit::eigen normkit::openmp GTest::gtest)

foreach(backend native avx2 avx512 avx512_bf16)
  add_test(NAME unit.${backend} COMMAND normkit_tests --gtest_brief=1)
  set_tests_properties(unit.${backend} PROPERTIES ENVIRONMENT NORMKIT_TEST_BACKEND=${backend} SKIP_RETURN_CODE 77)
endforeach()

add_subdirectory(matrix)
