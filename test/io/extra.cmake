find_package(nlohmann_json 3 REQUIRED)
target_link_libraries(${program} PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(io/python_test.cc PROPERTIES COMPILE_DEFINITIONS
  "PYTHON=\"${PRIMITIV_TEST_PYTHON}\";EXCHANGE_SCRIPT=\"${CMAKE_CURRENT_LIST_DIR}/exchange.py\"")
