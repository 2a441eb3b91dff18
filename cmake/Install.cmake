# The headers, a CMake package and pkg-config files. All of them work after the prefix is moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/normkit)
install(DIRECTORY include/normkit TYPE INCLUDE)
install(TARGETS normkit EXPORT normkitTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT normkitTargets NAMESPACE normkit:: DESTINATION ${package_dir})

# Every release keeps the programs of earlier ones working.
write_basic_package_version_file(normkitConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/normkitConfig.cmake cmake/normkitFindXsimd.cmake cmake/normkitOptionalTargets.cmake
              ${PROJECT_BINARY_DIR}/normkitConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH normkit_pc_to_include ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/normkit.pc.in normkit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/normkit.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

# normkit::c goes in where it has been built, so that the headers alone still need no build.
install(TARGETS normkit_c OPTIONAL)
set(normkit_c_runtime)  # what a C program must link beside the static library
if(NOT NORMKIT_SHARED)
  set(normkit_c_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER normkit_c_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  list(REMOVE_DUPLICATES normkit_c_runtime)
  list(TRANSFORM normkit_c_runtime PREPEND -l)
  list(JOIN normkit_c_runtime " " normkit_c_runtime)
endif()
foreach(kind LIB INCLUDE)
  file(RELATIVE_PATH normkit_to_${kind} ${CMAKE_INSTALL_FULL_DATADIR}/cmake/normkit ${CMAKE_INSTALL_FULL_${kind}DIR})
endforeach()
file(RELATIVE_PATH normkit_pc_lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/normkitC.cmake.in normkitC.cmake @ONLY)
configure_file(cmake/normkit-c.pc.in normkit-c.pc @ONLY)
install(CODE "if(EXISTS \"$<TARGET_FILE:normkit_c>\")
  foreach(pair \"normkitC.cmake;${package_dir}\" \"normkit-c.pc;${CMAKE_INSTALL_LIBDIR}/pkgconfig\")
    list(POP_BACK pair folder)
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    file(INSTALL \"${PROJECT_BINARY_DIR}/\${pair}\" DESTINATION \"\${folder}\")
  endforeach()
endif()")

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/normkit)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME normkit-${PROJECT_VERSION})
  include(CPack)
endif()
