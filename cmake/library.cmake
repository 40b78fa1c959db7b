# primitiv_objects is the compiled code with its internal headers in reach; primitiv is the library that users link.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

set(folders base io plan runtime tensor tensor/ops tensor/ops/conv tensor/ops/attention autodiff model graph graph/batching
            functions devices devices/naive train nn)
list(TRANSFORM folders REPLACE "(.+)" "primitiv/\\1/*.cc" OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(primitiv_objects OBJECT ${sources})
set_target_properties(primitiv_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(primitiv_objects PRIVATE primitiv_EXPORTS)
primitiv_hide_symbols(primitiv_objects)
# Without contraction, a formula rounds alike on every device and instruction set.
target_compile_options(primitiv_objects PRIVATE -fno-semantic-interposition -ffp-contract=off
                                                $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>)
target_include_directories(primitiv_objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include)
target_link_libraries(primitiv_objects PUBLIC Eigen3::Eigen fmt::fmt spdlog::spdlog Threads::Threads)

# A third of the build's time would go into reading these again.
set(primitiv_common_headers <algorithm> <array> <atomic> <chrono> <cmath> <functional> <map> <memory> <mutex> <optional>
                            <random> <set> <span> <sstream> <string> <thread> <unordered_map> <unordered_set> <vector>)
target_precompile_headers(primitiv_objects PRIVATE ${primitiv_common_headers} <fmt/format.h>)

include(cmake/io.cmake)
include(cmake/eigen.cmake)
# Unoptimised, the loops of the CPU devices would make a debug build too slow to train with.
file(GLOB cpu_loops primitiv/devices/naive/interpreter.cc primitiv/devices/eigen/*.cc)
list(FILTER cpu_loops EXCLUDE REGEX "/(kernels|device|backend).cc$")
set_property(SOURCE ${cpu_loops} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)
set_property(SOURCE ${cpu_loops} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
include(cmake/kernels.cmake)
if(PRIMITIV_USE_OPENCL)
  include(cmake/opencl.cmake)
endif()
if(PRIMITIV_USE_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS primitiv/devices/cuda/*.cc)
  target_sources(primitiv_objects PRIVATE ${cuda_sources})
  target_link_libraries(primitiv_objects PUBLIC ${CMAKE_DL_LIBS})
endif()
if(PRIMITIV_USE_OPENGL)
  include(cmake/opengl.cmake)
endif()
if(PRIMITIV_USE_OPENMP)
  include(cmake/openmp.cmake)
endif()

set(primitiv_type SHARED)
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  set(primitiv_type STATIC)
endif()
add_library(primitiv ${primitiv_type} $<TARGET_OBJECTS:primitiv_objects>)
add_library(primitiv::primitiv ALIAS primitiv)
primitiv_hide_symbols(primitiv)
if(TARGET primitiv-openmp)
  add_dependencies(primitiv primitiv-openmp)
endif()
get_target_property(dependencies primitiv_objects LINK_LIBRARIES)
list(REMOVE_ITEM dependencies Eigen3::Eigen nlohmann_json::nlohmann_json)  # Headers only.
target_link_libraries(primitiv PRIVATE ${dependencies})
target_compile_features(primitiv PUBLIC cxx_std_20)
target_include_directories(primitiv PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                           $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# For our other libraries and programs, which link it after primitiv to get the few hidden parts that they need.
add_library(primitiv_internals STATIC EXCLUDE_FROM_ALL)
target_link_libraries(primitiv_internals PUBLIC primitiv_objects)

# Installed files find each other wherever the tree is put. lib/primitiv/ holds the tarball's dependencies.
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(primitiv_program_rpath ${origin}/${bin_to_lib} ${origin}/${bin_to_lib}/primitiv)
set_target_properties(primitiv PROPERTIES VERSION ${PROJECT_VERSION} INSTALL_RPATH "${origin};${origin}/primitiv"
                                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
