# The mocks bear the names of NVIDIA's libraries. The test program links them, so `dlopen` finds them already loaded;
# other programs get them through LD_LIBRARY_PATH.
if(PRIMITIV_USE_CUDA)
  set(mocks ${CMAKE_CURRENT_BINARY_DIR}/cuda-mock)
  add_library(cuda_mock SHARED cuda/mock/cuda.cc cuda/mock/host_kernel.cc)
  add_library(nvrtc_mock SHARED cuda/mock/nvrtc.cc)
  set_target_properties(cuda_mock PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${mocks})
  set_target_properties(nvrtc_mock PROPERTIES OUTPUT_NAME nvrtc SOVERSION 11.2 LIBRARY_OUTPUT_DIRECTORY ${mocks})
  target_include_directories(cuda_mock PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(cuda_mock PRIVATE PRIMITIV_TEST_COMPILER="${CMAKE_CXX_COMPILER}"
                                               PRIMITIV_TEST_MOCK_CACHE="${mocks}/kernels")
  target_link_libraries(cuda_mock PRIVATE ${CMAKE_DL_LIBS})
  target_link_libraries(${program} PRIVATE -Wl,--no-as-needed cuda_mock nvrtc_mock)
endif()
