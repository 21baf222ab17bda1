# The library, its headers, and a package for find_package(stepgrad) that names no absolute path.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stepgrad)
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/stepgrad)

install(TARGETS stepgrad EXPORT stepgrad INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(layer core nn quant)
  install(FILES ${layer}/${layer}.hpp DESTINATION ${header_dir})
  install(DIRECTORY ${layer} DESTINATION ${header_dir}
          FILES_MATCHING PATTERN *.hpp PATTERN ${layer}.hpp EXCLUDE)
endforeach()

install(EXPORT stepgrad NAMESPACE stepgrad:: FILE stepgrad-targets.cmake DESTINATION ${package_dir})
configure_package_config_file(cmake/stepgrad-config.cmake.in package/stepgrad-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(package/stepgrad-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES cmake/Findutf8proc.cmake DESTINATION ${package_dir})
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})

# `cpack` packs the same files as an archive and as a Debian package.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_VENDOR "The stepgrad project")
  set(CPACK_DEBIAN_PACKAGE_MAINTAINER ${CPACK_PACKAGE_VENDOR})
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++, libfmt-dev, libutf8proc-dev, zlib1g-dev")
  set(CPACK_SOURCE_GENERATOR "")  # The repository is the source package.
  include(CPack)
endif()
