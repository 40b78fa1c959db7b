# The openmp engine. Its OpenMP code is a module, which the library loads from its own folder when it is asked for.
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(STATUS "Building without OpenMP, which this compiler lacks")
  set(PRIMITIV_USE_OPENMP OFF)
  return()
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=accel/nvptx-none/mkoffload OUTPUT_VARIABLE mkoffload
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

add_library(primitiv-openmp MODULE primitiv/devices/openmp/module.cc)
set_target_properties(primitiv-openmp PROPERTIES OUTPUT_NAME primitiv-openmp-${PROJECT_VERSION})
target_include_directories(primitiv-openmp PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(primitiv-openmp PRIVATE OpenMP::OpenMP_CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
  # It asks for `begin declare target`, which GCC 12 lacks.
  target_compile_options(primitiv-openmp PRIVATE -Wno-deprecated-openmp)
endif()
if(IS_ABSOLUTE "${mkoffload}")
  # A GPU has neither protection. Its code is made at link time, and gives the module text relocations. The driver
  # compiles PTX for sm_53 on any later GPU, but a new CUDA toolkit's assembler would refuse to check it.
  set(unprotected -fcf-protection=none -fno-stack-protector)
  target_compile_options(primitiv-openmp PRIVATE ${unprotected})
  target_link_options(primitiv-openmp PRIVATE -fopenmp ${unprotected} LINKER:-z,notext -foffload=nvptx-none
                      -foffload-options=nvptx-none=-misa=sm_53 -foffload-options=nvptx-none=-Wa,--no-verify)
endif()
install(TARGETS primitiv-openmp LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

target_sources(primitiv_objects PRIVATE primitiv/devices/openmp/engine.cc)
set_source_files_properties(primitiv/devices/openmp/engine.cc PROPERTIES COMPILE_DEFINITIONS
                            PRIMITIV_OPENMP_MODULE="$<TARGET_FILE_NAME:primitiv-openmp>")
target_link_libraries(primitiv_objects PUBLIC ${CMAKE_DL_LIBS})
add_dependencies(primitiv_objects primitiv-openmp)
list(APPEND CMAKE_BUILD_RPATH $<TARGET_FILE_DIR:primitiv-openmp>)
