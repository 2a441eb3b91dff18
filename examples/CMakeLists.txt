# Builds <name>.cpp. With the tests, it is run and its output must match `expected`.
function(normkit_example name expected)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LINK;SOURCES;LAUNCHER")
  if(NOT arg_SOURCES)
    set(arg_SOURCES ${name}.cpp)
  endif()
  add_executable(normkit_${name} ${arg_SOURCES})
  target_link_libraries(normkit_${name} PRIVATE normkit::normkit ${arg_LINK})
  if(NORMKIT_BUILD_TESTS)
    add_test(NAME example.${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:normkit_${name}>)
    if(expected)
      set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
    endif()
  endif()
endfunction()

normkit_example(basics "y +-1.342 +-0.447 +0.447 +1.342.*dx +0.134 +-0.179 +-0.045 +0.089")
normkit_example(decoder_step "input 1.00.*size 1.00, of K 1.00, and of V still [5-9].*at most 0.0[0-3]")
normkit_example(image "LayerNorm +first pixel: +-1.34 .*GroupNorm +first pixel: +-?0.00 +1.41")
normkit_example(own_pool_and_type "the same bits" LINK Threads::Threads)
# All must end below 0.43, which is the loss of answering zero.
set(learned " +0\\.[0-3][0-9]+")
normkit_example(training " 300${learned}${learned}${learned}" LINK normkit::eigen)

enable_language(C)
normkit_example(plain_c "y is 1.00 1.00 2.00 2.00 1.00 -1.00 2.00 -2.00.*Refused: .*weight has shape" SOURCES plain_c.c
                LINK normkit::c)
set_target_properties(normkit_plain_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

# For ./dev lint. engines/run.sh builds it for use.
if(EXISTS "${NORMKIT_PEERS}/include/llama.h")
  add_library(normkit_in_llama OBJECT EXCLUDE_FROM_ALL engines/in_llama.cpp)
  target_include_directories(normkit_in_llama SYSTEM PRIVATE ${NORMKIT_PEERS}/include)
  target_link_libraries(normkit_in_llama PRIVATE normkit::normkit)
endif()

normkit_example(demo "" SOURCES demo/main.cpp demo/plain_loop.cpp ../tests/support/tensor.cpp)
set_source_files_properties(demo/plain_loop.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffast-math;-falign-loops=64")
target_include_directories(normkit_demo PRIVATE ../tests)
target_compile_definitions(normkit_demo PRIVATE NORMKIT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  # Open MPI otherwise refuses containers, where the user is root and cores may be few.
  normkit_example(tensor_parallel "2 ranks: 0 of 16000" LINK MPI::MPI_CXX
                  LAUNCHER ${CMAKE_COMMAND} -E env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
                           OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_btl=self,vader ${MPIEXEC_EXECUTABLE} -n 2)
endif()
