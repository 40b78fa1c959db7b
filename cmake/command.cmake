# The `primitiv` command. It takes the public API from the library, and then the few internal parts that it needs, the
# readers of files and the query of OpenCL devices, from primitiv_internals.
find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS primitiv/cli/*.cc)
add_executable(primitiv-cli ${sources})
target_link_libraries(primitiv-cli PRIVATE primitiv primitiv_internals CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(primitiv-cli PROPERTIES OUTPUT_NAME primitiv INSTALL_RPATH "${primitiv_program_rpath}")
# Only files.cc loops over much data, and optimising the parsers of options and JSON is slow.
list(FILTER sources EXCLUDE REGEX "/files.cc$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS primitiv-cli)
