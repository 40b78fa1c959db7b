find_package(CLI11 REQUIRED)
file(GLOB models CONFIGURE_DEPENDS models/*.cc)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
add_library(primitiv_benchmarks OBJECT ${sources} ${models})
target_link_libraries(primitiv_benchmarks PUBLIC primitiv_objects)

add_executable(primitiv-bench main.cc)
target_link_libraries(primitiv-bench PRIVATE primitiv_benchmarks primitiv_objects CLI11::CLI11)
# Most of the build time would go to optimising the command line parser.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

# For .ci/compare-plans.
file(GLOB sources CONFIGURE_DEPENDS plans/*.cc)
add_executable(primitiv-dump-plans ${sources})
target_link_libraries(primitiv-dump-plans PRIVATE primitiv_benchmarks primitiv_objects)
# Its time is spent in the library, so optimising it would only lengthen the build.
target_compile_options(primitiv-dump-plans PRIVATE -O0)

# For survey.py.
file(GLOB sources CONFIGURE_DEPENDS survey/*.cc)
add_executable(primitiv-survey ${sources})
target_link_libraries(primitiv-survey PRIVATE primitiv::primitiv CLI11::CLI11)
target_include_directories(primitiv-survey PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(primitiv-survey PRIVATE -O0)

# Built only on request: cmake --build build --target primitiv-bench-mpi
if(TARGET primitiv::mpi)
  add_executable(primitiv-bench-mpi EXCLUDE_FROM_ALL mpi/main.cc workloads.cc ${models})
  target_link_libraries(primitiv-bench-mpi PRIVATE primitiv::mpi)
endif()
# Likewise, for `./run check-all published`.
if(TARGET primitiv::data)
  add_executable(primitiv-bench-loader EXCLUDE_FROM_ALL published/loader.cc)
  target_link_libraries(primitiv-bench-loader PRIVATE primitiv::data)
endif()
