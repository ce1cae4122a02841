# What `cmake --install` and the wheel hold. In a wheel the prefix is the package's own folder.

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
set(version_file ${PROJECT_BINARY_DIR}/ingot-config-version.cmake)

install(TARGETS ingot_runtime ingot_compiler EXPORT ingot
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ingot_program)
install(DIRECTORY include/ingot TYPE INCLUDE)
install(EXPORT ingot NAMESPACE ingot:: FILE ingot-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(FILES cmake/ingot-config.cmake ${version_file} DESTINATION ${package_folder})

if(SKBUILD)
  install(FILES cmake/wheel/ingot-config.cmake ${version_file}
    DESTINATION ${SKBUILD_DATA_DIR}/lib/cmake/ingot)
endif()
