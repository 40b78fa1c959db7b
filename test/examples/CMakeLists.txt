# These tests use the built programs and ./run from outside, as a user does.
foreach(name examples run)
  add_test(NAME ${name} COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
endforeach()
list(JOIN devices "," device_list)
set_property(TEST examples PROPERTY ENVIRONMENT PROGRAMS=$<TARGET_FILE_DIR:mnist> DEVICES=${device_list}
                                                XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache)
