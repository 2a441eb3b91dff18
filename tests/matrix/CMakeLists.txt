# The wide matrix of ./dev test --all. It expects Debian on x86-64, with the packages that `dev` lists.

function(normkit_matrix_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN} CONFIGURATIONS matrix)
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800)
endfunction()

set(newest_gcc ${PROJECT_SOURCE_DIR}/build/gcc/bin/g++)
set(newest_clang ${PROJECT_SOURCE_DIR}/build/clang/bin/clang++)

# The longest come first, so that the cores finish together.
foreach(suite address wasm newest neon scalar threads)
  normkit_matrix_test(suite.${suite} suite.sh ${suite})
endforeach()
normkit_matrix_test(headers headers.sh)
normkit_matrix_test(packaging packaging.sh)
normkit_matrix_test(engines engines.sh $<TARGET_FILE:normkit_c>)
normkit_matrix_test(guest.newest_gcc guest.sh newest ${newest_gcc})
normkit_matrix_test(guest.newest_clang guest.sh newest ${newest_clang})
normkit_matrix_test(guest.gcc guest.sh debian g++)
normkit_matrix_test(guest.clang guest.sh debian clang++-14)

normkit_matrix_test(bits.gcc_O0 same_bits.sh native debian g++ -O0)
normkit_matrix_test(bits.gcc_O2_and_bochs same_bits.sh bochs debian g++ -O2)
normkit_matrix_test(bits.newest_gcc_fast_math same_bits.sh native newest ${newest_gcc} -O3 -ffast-math -march=native)
normkit_matrix_test(bits.newest_clang_fast_math same_bits.sh native newest ${newest_clang} -O3 -ffast-math -ffp-contract=fast)
normkit_matrix_test(bits.mingw same_bits.sh mingw debian x86_64-w64-mingw32-g++-posix -O1)
normkit_matrix_test(bits.clang_cl same_bits.sh msvc newest clang++-14 -O2)
normkit_matrix_test(bits.msvc_path same_bits.sh msvc newest clang++-19 -O1 -ffp-contract=off -DAS_MSVC -march=haswell -DNORMKIT_NO_AVX512)
normkit_matrix_test(bits.neon same_bits.sh aarch64 debian aarch64-linux-gnu-g++ -O1)
normkit_matrix_test(bits.neon_bf16_fast_math same_bits.sh aarch64 newest aarch64-linux-gnu-g++ -O2 -ffast-math -march=armv8.6-a)
normkit_matrix_test(bits.riscv same_bits.sh riscv64 debian clang++-19 --target=riscv64-linux-gnu -O2 -ffast-math)

normkit_matrix_test(mixed_units.gcc_O0 mixed_units.sh g++ -O0)  # which leaves the most symbols
normkit_matrix_test(mixed_units.clang_O0 mixed_units.sh clang++-14 -O0)
normkit_matrix_test(old_cpus old_cpus.sh $<TARGET_FILE:normkit_tests>)
normkit_matrix_test(stack stack.sh)
normkit_matrix_test(wrong_types wrong_types.sh)
normkit_matrix_test(upper_halves upper_halves.sh)
normkit_matrix_test(neon_cost neon_cost.py)
normkit_matrix_test(docs docs.py)
normkit_matrix_test(layers layers.py)
