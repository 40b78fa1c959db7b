file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*/*.md)
# The program holds the main library's objects, so it takes those of the optional libraries too. A page is left out if
# its code needs one that is missing.
set(libraries data text models)
set(their_pages data text "finetuning|models")
foreach(name names_of_pages IN ZIP_LISTS libraries their_pages)
  if(TARGET primitiv_${name})
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:primitiv_${name}>)
    target_link_libraries(${program} PRIVATE ${primitiv_${name}_system_libraries})
  else()
    list(FILTER pages EXCLUDE REGEX "/(${names_of_pages}).md$")
  endif()
endforeach()
set(extracted ${CMAKE_CURRENT_BINARY_DIR}/pages.cc)
add_custom_command(OUTPUT ${extracted} DEPENDS ${pages} docs/extract.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -DOUTPUT=${extracted} -P ${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.cmake)
set_source_files_properties(${extracted} PROPERTIES COMPILE_OPTIONS -Wno-unused)
target_sources(${program} PRIVATE ${extracted})
target_compile_definitions(${program} PRIVATE PRIMITIV_TEST_DOCS="${PROJECT_SOURCE_DIR}/docs")
