# These see only what a user's program does: the shared library and its exports.
add_executable(primitiv-test-release-0.5 promises/tools/release_0_5.cc)
target_link_libraries(primitiv-test-release-0.5 PRIVATE primitiv)
add_test(NAME promises.release-0.5 COMMAND primitiv-test-release-0.5 WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Each header path of primitiv 0.4 compiles alone, and supplies Error.
set(paths error shape tensor graph device operator parameter model initializer optimizer initializer_impl optimizer_impl
          functions basic_functions arithmetic)
list(TRANSFORM paths PREPEND core/)
list(APPEND paths contrib/functions devices/naive/device devices/eigen/device)
if(PRIMITIV_USE_OPENCL)
  list(APPEND paths devices/opencl/device)
endif()
foreach(path IN LISTS paths)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/headers/${path}.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <primitiv/${path}.h>\nstatic_assert(sizeof(primitiv::Error) > 0);\n")
  target_sources(primitiv-test-release-0.5 PRIVATE ${source})
endforeach()
