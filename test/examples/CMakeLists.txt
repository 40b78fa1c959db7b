# These tests use the built programs and ./run from outside, as a user does.
foreach(name examples run)
  add_test(NAME ${name} COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
endforeach()
list(JOIN devices "," device_list)
set_property(TEST examples PROPERTY ENVIRONMENT PROGRAMS=$<TARGET_FILE_DIR:mnist> DEVICES=${device_list}
                                                XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache CONFIG=$<CONFIG>)
get_property(environment TEST examples PROPERTY ENVIRONMENT)
if(TARGET llm)
  add_test(NAME llm COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/published_test.py Llm Chat)
  add_test(NAME classify COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/published_test.py Classify Texts)
  set_property(TEST llm classify PROPERTY ENVIRONMENT ${environment} PRIMITIV_DEVICE=eigen)
endif()
