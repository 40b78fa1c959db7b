# These see only what a user's program does: the shared library and its exports.
add_executable(primitiv-test-release-0.5 promises/tools/release_0_5.cc)
target_link_libraries(primitiv-test-release-0.5 PRIVATE primitiv)
add_test(NAME promises.release-0.5 COMMAND primitiv-test-release-0.5 WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
