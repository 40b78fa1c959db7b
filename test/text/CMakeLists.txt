# These tests compare the library with Python's tokenizers and jinja2, through a program that takes requests in JSON.
add_executable(primitiv-text-driver driver.cc)
target_link_libraries(primitiv-text-driver PRIVATE primitiv::text nlohmann_json::nlohmann_json Threads::Threads)
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME text COMMAND ${PRIMITIV_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR} -p *_test.py)
  set_property(TEST text PROPERTY ENVIRONMENT DRIVER=$<TARGET_FILE:primitiv-text-driver>)
endif()
