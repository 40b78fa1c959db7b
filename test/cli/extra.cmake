target_sources(${program} PRIVATE ${PROJECT_SOURCE_DIR}/primitiv/cli/advice.cc)
if(TARGET primitiv-cli)
  add_test(NAME command COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/command_test.py)
  list(JOIN devices "," device_list)
  set_property(TEST command PROPERTY ENVIRONMENT COMMAND=$<TARGET_FILE:primitiv-cli> XOR=$<TARGET_FILE:xor>
               DEVICES=${device_list} VERSION=${PROJECT_VERSION} XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache
               POCL_WORK_GROUP_SPECIALIZATION=0 "CXXFLAGS=${CMAKE_CXX_FLAGS}")
  if(PRIMITIV_USE_CUDA)
    set_property(TEST command APPEND PROPERTY ENVIRONMENT CUDA_MOCK=$<TARGET_FILE_DIR:cuda_mock>)
  endif()
endif()
