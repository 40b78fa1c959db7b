# Each folder's *_test.cc files make one program, primitiv-test-FOLDER. A folder's extra.cmake may add to ${program}.
find_package(GTest REQUIRED)
add_compile_options(-O0)
find_program(PRIMITIV_TEST_PYTHON python3 REQUIRED DOC "Python, best with the packages of test/requirements.txt")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(primitiv_test_support STATIC ${support_sources})
target_include_directories(primitiv_test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include)
target_link_libraries(primitiv_test_support PUBLIC GTest::gtest)
target_compile_definitions(primitiv_test_support PRIVATE PRIMITIV_TEST_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                                                         PRIMITIV_TEST_CACHE="${CMAKE_CURRENT_BINARY_DIR}/cache")

# It holds the precompiled headers of all test programs.
file(CONFIGURE OUTPUT empty.cc CONTENT "int main() {}")
add_executable(primitiv_test_headers ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
target_link_libraries(primitiv_test_headers PRIVATE GTest::gtest)
target_precompile_headers(primitiv_test_headers PRIVATE ${primitiv_common_headers} <gtest/gtest.h>)

set(devices naive eigen)
if(PRIMITIV_USE_OPENCL)
  list(APPEND devices opencl)
endif()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
if(NOT TARGET primitiv::data)
  list(REMOVE_ITEM folders data)
endif()
foreach(folder IN LISTS folders)
  set(program primitiv-test-${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${program} ${sources})
  target_link_libraries(${program} PRIVATE primitiv_objects primitiv_test_support)
  target_precompile_headers(${program} REUSE_FROM primitiv_test_headers)
  include(${CMAKE_CURRENT_SOURCE_DIR}/${folder}/extra.cmake OPTIONAL)

  # One process for each device, so that its kernels compile once, and one for the remaining cases.
  set(filters "")
  foreach(source IN LISTS sources)
    file(STRINGS ${source} on_devices REGEX "^PRIMITIV_TEST_ON_DEVICES")
    if(on_devices AND NOT filters)
      foreach(device IN LISTS devices)
        add_test(NAME ${folder}.${device} COMMAND ${program} --gtest_filter=*/${device})
        string(APPEND filters "*/${device}:")
      endforeach()
    endif()
  endforeach()
  add_test(NAME ${folder} COMMAND ${program} --gtest_filter=*-${filters})
endforeach()

# A software renderer compiles slowly, so OpenGL gets part of the list here, and all of it from `./run check-all`.
if(PRIMITIV_USE_OPENGL)
  add_test(NAME functions.opengl COMMAND primitiv-test-functions --gtest_filter=*/opengl_minimal)
  set_tests_properties(functions.opengl PROPERTIES ENVIRONMENT PRIMITIV_TEST_DEVICES=opengl:minimal)
endif()

if(PRIMITIV_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(package)
  if(PRIMITIV_USE_MPI)
    add_subdirectory(distributed)
  endif()
endif()
