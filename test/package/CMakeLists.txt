# subproject_test.py builds the library anew, so only `./run check-all` runs it.
add_test(NAME package COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/package_test.py)
set_property(TEST package PROPERTY ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
             CPACK=${CMAKE_CPACK_COMMAND} CXX=${CMAKE_CXX_COMPILER} "CXXFLAGS=${CMAKE_CXX_FLAGS}" CONFIG=$<CONFIG>)
