# primitiv::data, a library of its own, so that the core links no library of images or archives.
set(format_names jpeg png webpdemux webp zip)
set(format_header_names jpeglib.h png.h webp/demux.h webp/decode.h zip.h)
set(format_libraries)
set(format_headers)
foreach(name header IN ZIP_LISTS format_names format_header_names)
  find_library(PRIMITIV_${name}_LIBRARY ${name})
  find_path(PRIMITIV_${name}_HEADERS ${header})
  if(NOT PRIMITIV_${name}_LIBRARY OR NOT PRIMITIV_${name}_HEADERS)
    message(STATUS "lib${name} was not found, so primitiv::data is left out; docs/guide/install.md names its packages")
    return()
  endif()
  list(APPEND format_libraries ${PRIMITIV_${name}_LIBRARY})
  list(APPEND format_headers ${PRIMITIV_${name}_HEADERS})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS primitiv/data/*.cc)
add_library(primitiv_data ${primitiv_type} ${sources})
add_library(primitiv::data ALIAS primitiv_data)
target_include_directories(primitiv_data SYSTEM PRIVATE ${format_headers})
target_link_libraries(primitiv_data PUBLIC primitiv PRIVATE ${format_libraries} fmt::fmt ZLIB::ZLIB Threads::Threads)
if(primitiv_type STREQUAL SHARED)
  # The archive alone, without the drivers' libraries that its other parts need.
  target_link_libraries(primitiv_data PRIVATE $<TARGET_FILE:primitiv_internals> spdlog::spdlog)
  add_dependencies(primitiv_data primitiv_internals)
endif()
# Without contraction, a resized image is the same on every processor.
target_compile_options(primitiv_data PRIVATE -fno-semantic-interposition -ffp-contract=off $<$<CONFIG:>:-O3>)
set_target_properties(primitiv_data PROPERTIES OUTPUT_NAME primitiv-data EXPORT_NAME data POSITION_INDEPENDENT_CODE ON
                      INSTALL_RPATH "${origin};${origin}/primitiv"
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

primitiv_hide_symbols(primitiv_data)
install(TARGETS primitiv_data EXPORT primitivDataTargets COMPONENT data)
install(EXPORT primitivDataTargets NAMESPACE primitiv:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/primitiv COMPONENT data)
primitiv_install_headers(data ${data_headers})
