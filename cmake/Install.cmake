# The headers, a CMake package and a pkg-config file. All of them work after the prefix is moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/normkit)
install(DIRECTORY include/normkit TYPE INCLUDE)
install(TARGETS normkit EXPORT normkitTargets)
install(EXPORT normkitTargets NAMESPACE normkit:: DESTINATION ${package_dir})

# Every release keeps the programs of earlier ones working.
write_basic_package_version_file(normkitConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/normkitConfig.cmake cmake/normkitLinkXsimd.cmake cmake/normkitOptionalTargets.cmake
              ${PROJECT_BINARY_DIR}/normkitConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH normkit_pc_to_include ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/normkit.pc.in normkit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/normkit.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/normkit)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME normkit-${PROJECT_VERSION})
  include(CPack)
endif()
