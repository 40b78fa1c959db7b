# What find_package and pkg-config read. Both name paths relative to themselves, so an installed tree may be moved.
include(CMakePackageConfigHelpers)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/primitiv)

# A program that links the static library links its dependencies too.
set(static_packages)
set(static_modules)
set(static_flags)
if(primitiv_type STREQUAL STATIC)
  set(static_packages Threads fmt spdlog ZLIB)
  set(static_modules "fmt spdlog zlib")
  string(JOIN " -l" static_flags -pthread ${CMAKE_DL_LIBS})
  if(PRIMITIV_USE_OPENCL)
    list(APPEND static_packages OpenCL CLBlast)
    string(APPEND static_modules " OpenCL clblast")
  endif()
endif()

install(TARGETS primitiv EXPORT primitivTargets)
install(EXPORT primitivTargets NAMESPACE primitiv:: DESTINATION ${config_folder})
configure_package_config_file(cmake/primitivConfig.cmake.in package/primitivConfig.cmake
                              INSTALL_DESTINATION ${config_folder})
write_basic_package_version_file(package/primitivConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${config_folder} FILES_MATCHING PATTERN *.cmake)

# Installs the file of the library `module`, which requires MODULES, and needs STATIC_FLAGS if it is static.
function(primitiv_install_pkg_config module component description)
  cmake_parse_arguments(PARSE_ARGV 3 the "" "" "MODULES;STATIC_FLAGS")
  string(JOIN " " required ${the_MODULES})
  set(flags "")
  if(primitiv_type STREQUAL STATIC)
    string(JOIN " " flags ${the_STATIC_FLAGS})
  endif()
  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/primitiv.pc.in package/${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component})
endfunction()
primitiv_install_pkg_config(primitiv primitiv "${PROJECT_DESCRIPTION}" MODULES ${static_modules}
                            STATIC_FLAGS ${static_flags})

install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC)
