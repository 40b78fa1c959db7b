# primitiv_objects is the compiled code with its internal headers in reach; primitiv is the library that users link.
find_package(Threads REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS primitiv/base/*.cc primitiv/io/*.cc primitiv/plan/*.cc primitiv/core/*.cc
     primitiv/functions/*.cc primitiv/devices/*.cc primitiv/devices/naive/*.cc primitiv/train/*.cc primitiv/nn/*.cc)
add_library(primitiv_objects OBJECT ${sources})
set_target_properties(primitiv_objects PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
# Without contraction, a formula rounds alike on every device and instruction set.
target_compile_options(primitiv_objects PRIVATE -fno-semantic-interposition -ffp-contract=off $<$<CONFIG:Release>:-O2>)
target_include_directories(primitiv_objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include)
target_link_libraries(primitiv_objects PUBLIC Eigen3::Eigen fmt::fmt spdlog::spdlog Threads::Threads)

include(cmake/io.cmake)
include(cmake/eigen.cmake)
include(cmake/kernels.cmake)
if(PRIMITIV_USE_OPENCL)
  include(cmake/opencl.cmake)
endif()

add_library(primitiv SHARED)
add_library(primitiv::primitiv ALIAS primitiv)
target_link_libraries(primitiv PRIVATE primitiv_objects)
target_link_options(primitiv PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(primitiv PUBLIC cxx_std_20)
target_include_directories(primitiv PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                           $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
set_target_properties(primitiv PROPERTIES VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS primitiv)
