# Sets `normkit_xsimd` to what a target must link in order to use the xsimd target.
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
