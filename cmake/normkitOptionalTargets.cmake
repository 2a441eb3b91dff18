# normkit::eigen and normkit::openmp, for the build tree and the installed package alike.
# Both always exist. Where the dependency is missing, the header says what to install.

# A function, so that the variables of the search do not reach the including project.
function(normkit_optional_target name dependency)
  if(TARGET normkit::${name})
    return()
  endif()
  if(NOT TARGET ${dependency})
    find_package(${ARGN} QUIET)
  endif()
  add_library(normkit::${name} INTERFACE IMPORTED ${normkit_target_scope})
  target_link_libraries(normkit::${name} INTERFACE normkit::normkit)
  if(TARGET ${dependency})
    target_link_libraries(normkit::${name} INTERFACE ${dependency})
    set(normkit_${name}_FOUND TRUE PARENT_SCOPE)
  else()
    # The project may still bring its own after normkit.
    target_link_libraries(normkit::${name} INTERFACE $<TARGET_NAME_IF_EXISTS:${dependency}>)
  endif()
endfunction()

normkit_optional_target(eigen Eigen3::Eigen Eigen3 NO_MODULE)
normkit_optional_target(openmp OpenMP::OpenMP_CXX OpenMP COMPONENTS CXX)
