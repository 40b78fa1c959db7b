target_link_libraries(${program} PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(${program} PRIVATE PRIMITIV_TEST_KERNELS="${PROJECT_SOURCE_DIR}/kernels")
