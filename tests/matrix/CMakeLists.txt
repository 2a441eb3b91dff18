# The wide matrix of ./dev test --all. It expects Debian on x86-64, with the packages that `dev` lists.

function(normkit_matrix_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN} CONFIGURATIONS matrix)
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800)
endfunction()

set(newest_gcc ${PROJECT_SOURCE_DIR}/build/gcc/bin/g++)

# The longest come first, so that the cores finish together.
foreach(suite address newest neon scalar threads)
  normkit_matrix_test(suite.${suite} suite.sh ${suite})
endforeach()
normkit_matrix_test(guest.newest_gcc guest.sh ${newest_gcc})
foreach(compiler g++ clang++-14 clang++-19)
  normkit_matrix_test(guest.${compiler} guest.sh ${compiler})
endforeach()

normkit_matrix_test(bits.gcc_O0 same_bits.sh debian g++ -O0)
normkit_matrix_test(bits.gcc_O2 same_bits.sh debian g++ -O2)
normkit_matrix_test(bits.gcc_O3_native same_bits.sh debian g++ -O3 -march=native -ffp-contract=fast)
normkit_matrix_test(bits.gcc_fast_math same_bits.sh debian g++ -O2 -ffast-math -march=haswell)
normkit_matrix_test(bits.newest_gcc same_bits.sh newest ${newest_gcc} -O2)
normkit_matrix_test(bits.clang14_O0 same_bits.sh debian clang++-14 -O0)
normkit_matrix_test(bits.clang14_fast_math same_bits.sh debian clang++-14 -O3 -ffast-math -ffp-contract=fast)
normkit_matrix_test(bits.clang19_native same_bits.sh newest clang++-19 -O3 -ffast-math -march=native)
normkit_matrix_test(bits.emulated_lanes same_bits.sh debian g++ -O1 -mfma -DNORMKIT_NO_SIMD)
normkit_matrix_test(bits.no_extensions same_bits.sh newest g++ -O1 -march=haswell -ffp-contract=off -DNORMKIT_NO_EXTENSIONS)
normkit_matrix_test(bits.neon same_bits.sh debian aarch64-linux-gnu-g++ -O2)
normkit_matrix_test(bits.neon_fast_math same_bits.sh newest aarch64-linux-gnu-g++ -O2 -ffast-math)

foreach(level O0 O2)
  normkit_matrix_test(mixed_units.gcc_${level} mixed_units.sh g++ -${level})
endforeach()
normkit_matrix_test(mixed_units.clang_O0 mixed_units.sh clang++-14 -O0)
normkit_matrix_test(old_cpus old_cpus.sh $<TARGET_FILE:normkit_tests>)
normkit_matrix_test(wrong_types wrong_types.sh)
normkit_matrix_test(packaging packaging.sh)
normkit_matrix_test(docs docs.py)
