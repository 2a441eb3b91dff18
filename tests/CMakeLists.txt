normkit_need_googletest()

add_library(normkit_test_calls STATIC support/backward.cpp support/forward.cpp support/generate.cpp
            support/problem.cpp support/tensor.cpp)
target_include_directories(normkit_test_calls PUBLIC .)
target_compile_definitions(normkit_test_calls PUBLIC NORMKIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(normkit_test_calls PUBLIC normkit::normkit Threads::Threads)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
add_executable(normkit_tests ${unit_tests} support/main.cpp support/oracle.cpp)
target_link_libraries(normkit_tests PRIVATE normkit_test_calls normkit::eigen normkit::openmp GTest::gtest)

foreach(backend native avx2 avx512)
  add_test(NAME unit.${backend} COMMAND normkit_tests --gtest_brief=1)
  set_tests_properties(unit.${backend} PROPERTIES ENVIRONMENT NORMKIT_TEST_BACKEND=${backend} SKIP_RETURN_CODE 77)
endforeach()
