# Settings for normkit's own tests, examples and benchmarks. None of them reaches a user's targets.
option(NORMKIT_WARNINGS_AS_ERRORS "Fail normkit's own programs on a warning" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  add_compile_options(-Wall -Wextra $<$<BOOL:${NORMKIT_WARNINGS_AS_ERRORS}>:-Werror>)
  # Plain -O2 is what most users build with, and what the published figures are for.
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    add_compile_options(-O2)
  endif()
endif()
find_package(Threads REQUIRED)
