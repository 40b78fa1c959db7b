# These see only what a user's program does: the shared library and its exports.
add_executable(primitiv-test-release-0.5 promises/tools/release_0_5.cc)
target_link_libraries(primitiv-test-release-0.5 PRIVATE primitiv)
add_test(NAME promises.release-0.5 COMMAND primitiv-test-release-0.5 WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The compiler of this build, and the other of GCC and Clang where that is installed.
find_program(PRIMITIV_TEST_GCC g++)
find_program(PRIMITIV_TEST_CLANG clang++)
set(other ${PRIMITIV_TEST_CLANG})
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(other ${PRIMITIV_TEST_GCC})
endif()
add_test(NAME promises.compiler-messages COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/compiler_messages_test.py)
set_property(TEST promises.compiler-messages PROPERTY ENVIRONMENT CXX=${CMAKE_CXX_COMPILER} OTHER_CXX=$<$<BOOL:${other}>:${other}>
             GENERATED=${PROJECT_BINARY_DIR}/include)
