normkit_need_benchmark()
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "The benchmarks need OpenMP and are left out. Install it (apt: libomp-dev).")
  return()
endif()
set(NORMKIT_PEERS "" CACHE PATH "A prefix with the libraries to compare with, such as a conda environment")
set(NORMKIT_KERNELS "" CACHE STRING "Files like own_kernel.cpp, to time beside normkit")

add_library(normkit_bench_settings INTERFACE)
target_include_directories(normkit_bench_settings INTERFACE .)
target_link_libraries(normkit_bench_settings INTERFACE normkit::eigen normkit::openmp benchmark::benchmark)
# Eigen's own threads would compete with the ones that are being measured.
target_compile_definitions(normkit_bench_settings INTERFACE EIGEN_DONT_PARALLELIZE)

file(READ usage.txt usage)
file(CONFIGURE OUTPUT usage.hpp CONTENT "inline const char* const usage = R\"help(@usage@)help\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS usage.txt)
file(GLOB harness_files CONFIGURE_DEPENDS harness/*.cpp)
add_executable(normkit_bench main.cpp ${harness_files})
target_include_directories(normkit_bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(normkit_bench PRIVATE normkit_bench_settings normkit::c)
# From Google Benchmark 1.8 on, a time names its unit.
target_compile_definitions(normkit_bench PRIVATE SECONDS_SUFFIX="$<$<NOT:$<AND:$<BOOL:${benchmark_VERSION}>,$<VERSION_LESS:${benchmark_VERSION},1.8>>>:s>")

# Each set of flags has a library of its own, so that a new file rebuilds no other.
function(normkit_add_contenders name flags)
  add_library(normkit_bench_${name} OBJECT ${ARGN})
  target_compile_options(normkit_bench_${name} PRIVATE ${flags})
  target_link_libraries(normkit_bench_${name} PRIVATE normkit_bench_settings)
  target_link_libraries(normkit_bench PRIVATE normkit_bench_${name})
endfunction()

# normkit is built at plain -O2. Every other file under contenders/ is built for this machine.
set(plain_files contenders/normkit.cpp contenders/fusions.cpp contenders/steps.cpp contenders/from_c.cpp)
file(GLOB tuned_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS contenders/*.cpp)
list(REMOVE_ITEM tuned_files ${plain_files} contenders/normkit_flags.cpp)
# Unless their loops are aligned, the linker's placement can cost them a third.
set(tuned_flags -O3 -march=native -ffast-math -falign-loops=64)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND tuned_flags -Wno-maybe-uninitialized -Wno-uninitialized)  # from g++ 12's own intrinsics
endif()
normkit_add_contenders(plain "" ${plain_files})
normkit_add_contenders(native "-march=native;-DNORMKIT_NO_RUNTIME_DISPATCH" contenders/normkit_flags.cpp)
normkit_add_contenders(tuned "${tuned_flags}" ${tuned_files})
if(NORMKIT_KERNELS)
  normkit_add_contenders(own "${tuned_flags}" ${NORMKIT_KERNELS})
endif()

add_library(normkit_webassembly OBJECT EXCLUDE_FROM_ALL webassembly.cpp)  # for ./dev lint
target_link_libraries(normkit_webassembly PRIVATE normkit_bench_settings)

add_executable(normkit_cliffs cliffs.cpp)
target_link_libraries(normkit_cliffs PRIVATE normkit::normkit benchmark::benchmark)

# Adds peers/<name>.cpp where the header and all the libraries are found.
function(normkit_add_peer name header)
  find_path(include_dir ${header} HINTS ${NORMKIT_PEERS}/include ${python_headers} NO_CACHE)
  set(libraries)
  foreach(library IN LISTS ARGN)
    find_library(path_of_${library} ${library} HINTS ${NORMKIT_PEERS}/lib NO_CACHE)
    list(APPEND libraries ${path_of_${library}})
  endforeach()
  if(NOT include_dir OR libraries MATCHES NOTFOUND)
    message(STATUS "Peer ${name}: not found")
    return()
  endif()
  message(STATUS "Peer ${name}: ${include_dir}")
  normkit_add_contenders(${name} "" peers/${name}.cpp)
  target_include_directories(normkit_bench_${name} SYSTEM PRIVATE ${include_dir})
  target_link_libraries(normkit_bench PRIVATE ${libraries})
endfunction()

normkit_add_peer(onednn dnnl.hpp dnnl)
normkit_add_peer(ggml ggml-cpu.h ggml-cpu ggml-base)
normkit_add_peer(pytorch ATen/ATen.h torch_cpu c10)
if(TARGET normkit_bench_pytorch)
  target_compile_features(normkit_bench_pytorch PRIVATE cxx_std_20)
endif()
normkit_add_peer(onnxruntime onnxruntime/core/session/onnxruntime_cxx_api.h onnxruntime)

file(GLOB python_headers ${NORMKIT_PEERS}/include/python3.*)
if(python_headers AND TARGET normkit_bench_pytorch)
  cmake_path(GET python_headers FILENAME python)
  normkit_add_peer(inductor Python.h ${python})
  set_source_files_properties(peers/inductor.cpp PROPERTIES COMPILE_DEFINITIONS
    "PEERS_PREFIX=\"${NORMKIT_PEERS}\";SCRIPT_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/peers\"")
endif()

find_package(OpenVINO QUIET COMPONENTS Runtime HINTS ${NORMKIT_PEERS}/wheels/openvino/cmake)
if(OpenVINO_FOUND)
  message(STATUS "Peer openvino: ${OpenVINO_DIR}")
  normkit_add_contenders(openvino "" peers/openvino.cpp)
  target_link_libraries(normkit_bench_openvino PUBLIC openvino::runtime)
else()
  message(STATUS "Peer openvino: not found")
endif()

# The peers need their environment's newer libstdc++, and all contenders must share its OpenMP.
if(EXISTS "${NORMKIT_PEERS}/lib/libstdc++.so.6")
  target_link_libraries(normkit_bench PRIVATE ${NORMKIT_PEERS}/lib/libstdc++.so.6)
  set_target_properties(normkit_bench PROPERTIES SKIP_BUILD_RPATH ON)
  set(folders ${NORMKIT_PEERS}/lib:${NORMKIT_PEERS}/wheels/openvino/libs:${PROJECT_BINARY_DIR})
  target_link_options(normkit_bench PRIVATE LINKER:-rpath,${folders} LINKER:--allow-shlib-undefined)
endif()
