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

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/primitiv.pc.in package/primitiv.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/primitiv.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC)
