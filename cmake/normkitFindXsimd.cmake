# Sets `normkit_xsimd` to what a target must link in order to use xsimd: the project's own target, or
# else an installed xsimd that is new enough. It is empty where there is neither.
set(normkit_xsimd)
if(NOT TARGET xsimd)
  # Its package rejects every major version but its own, so this only lists those that are installed.
  set(normkit_xsimd_hint "${xsimd_DIR}")
  find_package(xsimd 999 QUIET CONFIG HINTS ${normkit_xsimd_hint})
  foreach(normkit_found IN ZIP_LISTS xsimd_CONSIDERED_VERSIONS xsimd_CONSIDERED_CONFIGS)
    if(normkit_found_0 VERSION_GREATER_EQUAL 8.1 AND NOT TARGET xsimd)
      get_filename_component(normkit_xsimd_dir "${normkit_found_1}" DIRECTORY)
      find_package(xsimd QUIET CONFIG PATHS "${normkit_xsimd_dir}" NO_DEFAULT_PATH)
    endif()
  endforeach()
endif()
if(NOT TARGET xsimd)
  return()
endif()

# Debian 12's xsimd links xtl without finding it, which breaks every consumer. normkit uses nothing
# of xtl, so there it takes the headers alone.
set(normkit_xsimd xsimd)
get_target_property(normkit_xsimd_links xsimd INTERFACE_LINK_LIBRARIES)
if(normkit_xsimd_links STREQUAL "xtl" AND NOT TARGET xtl)
  set(normkit_xsimd normkit::xsimd_headers)
  if(NOT TARGET ${normkit_xsimd})
    add_library(${normkit_xsimd} INTERFACE IMPORTED)
    get_target_property(normkit_xsimd_headers xsimd INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${normkit_xsimd} INTERFACE ${normkit_xsimd_headers})
  endif()
endif()
