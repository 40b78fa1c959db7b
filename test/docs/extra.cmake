file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(extracted ${CMAKE_CURRENT_BINARY_DIR}/pages.cc)
add_custom_command(OUTPUT ${extracted} DEPENDS ${pages} docs/extract.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -DOUTPUT=${extracted} -P ${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.cmake)
set_source_files_properties(${extracted} PROPERTIES COMPILE_OPTIONS -Wno-unused)
target_sources(${program} PRIVATE ${extracted})
