find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(primitiv-bench ${sources})
target_link_libraries(primitiv-bench PRIVATE primitiv_objects CLI11::CLI11)
# Most of the build time would go to optimising the command line parser.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
