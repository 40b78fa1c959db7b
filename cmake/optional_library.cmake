# Defines an optional library, which keeps its dependencies out of the main one:
#
#   primitiv_add_optional_library(NAME DESCRIPTION text [USES name...] [LIBRARIES name... HEADERS file...])
#
# It builds primitiv/NAME/**.cc as the target primitiv_NAME, which users link as primitiv::NAME or -lprimitiv-NAME. The
# public headers are primitiv/NAME.h and all that it includes. It is installed as the component NAME, with its own files
# for find_package and pkg-config. USES names the optional libraries that it builds on. LIBRARIES and HEADERS name the
# system's libraries that it needs, with one header for each. If any of these is missing, no target is made.
function(primitiv_add_optional_library name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" DESCRIPTION "USES;LIBRARIES;HEADERS")
  set(libraries)
  set(include_folders)
  foreach(library header IN ZIP_LISTS the_LIBRARIES the_HEADERS)
    find_library(PRIMITIV_${library}_LIBRARY ${library})
    find_path(PRIMITIV_${library}_HEADERS ${header})
    if(NOT PRIMITIV_${library}_LIBRARY OR NOT PRIMITIV_${library}_HEADERS)
      message(STATUS "lib${library} was not found, so primitiv::${name} is left out; see docs/guide/install.md")
      return()
    endif()
    list(APPEND libraries ${PRIMITIV_${library}_LIBRARY})
    list(APPEND include_folders ${PRIMITIV_${library}_HEADERS})
  endforeach()
  foreach(used IN LISTS the_USES)
    if(NOT TARGET primitiv_${used})
      message(STATUS "primitiv::${name} is left out, since primitiv::${used} is")
      return()
    endif()
  endforeach()

  set(target primitiv_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS primitiv/${name}/*.cc)
  add_library(${target} ${primitiv_type} ${sources})
  add_library(primitiv::${name} ALIAS ${target})
  list(TRANSFORM the_USES PREPEND primitiv_ OUTPUT_VARIABLE used_targets)
  target_include_directories(${target} SYSTEM PRIVATE ${include_folders})
  target_link_libraries(${target} PUBLIC ${used_targets} primitiv
                                  PRIVATE ${libraries} fmt::fmt ZLIB::ZLIB Threads::Threads)
  # Headers only, so a program that links the static library does not need them.
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  if(primitiv_type STREQUAL SHARED)
    # The archive alone, without the drivers' libraries that its other parts need.
    target_link_libraries(${target} PRIVATE $<TARGET_FILE:primitiv_internals> spdlog::spdlog)
    add_dependencies(${target} primitiv_internals)
  endif()
  # Without contraction, a result such as a resized image is the same on every processor.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -ffp-contract=off $<$<CONFIG:>:-O3>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME primitiv-${name} EXPORT_NAME ${name}
                        POSITION_INDEPENDENT_CODE ON INSTALL_RPATH "${origin};${origin}/primitiv"
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  primitiv_hide_symbols(${target})

  install(TARGETS ${target} EXPORT primitiv-${name}-targets COMPONENT ${name})
  install(EXPORT primitiv-${name}-targets NAMESPACE primitiv:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/primitiv
          COMPONENT ${name})
  primitiv_find_headers(headers primitiv/${name}.h ${public_headers})
  primitiv_install_headers(${name} ${headers})
  list(TRANSFORM the_USES PREPEND primitiv- OUTPUT_VARIABLE modules)
  list(TRANSFORM the_LIBRARIES PREPEND -l OUTPUT_VARIABLE flags)
  primitiv_install_pkg_config(primitiv-${name} ${name} "${the_DESCRIPTION}" MODULES ${modules} primitiv
                              STATIC_FLAGS ${flags})

  # For the packages, the API reference and the tests.
  string(TOUPPER ${name} component)
  list(TRANSFORM modules APPEND " (= ${PROJECT_VERSION})")
  string(JOIN ", " packages "primitiv (= ${PROJECT_VERSION})" ${modules})
  set(CPACK_DEBIAN_${component}_PACKAGE_DEPENDS "${packages}" PARENT_SCOPE)
  set(CPACK_DEBIAN_${component}_DESCRIPTION "${the_DESCRIPTION}." PARENT_SCOPE)
  set(public_headers ${public_headers} ${headers} PARENT_SCOPE)
  set(${target}_system_libraries ${libraries} PARENT_SCOPE)
endfunction()
