find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(primitiv-bench ${sources})
target_link_libraries(primitiv-bench PRIVATE primitiv_objects CLI11::CLI11)
# Most of the build time would go to optimising the command line parser.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

# Built only on request: cmake --build build --target primitiv-bench-mpi
if(TARGET primitiv::mpi)
  add_executable(primitiv-bench-mpi EXCLUDE_FROM_ALL mpi/main.cc dynamic.cc gpt2.cc mobilenet.cc workloads.cc)
  target_link_libraries(primitiv-bench-mpi PRIVATE primitiv::mpi)
endif()
# Likewise, for `./run check-all published`.
if(TARGET primitiv::data)
  add_executable(primitiv-bench-loader EXCLUDE_FROM_ALL published/loader.cc)
  target_link_libraries(primitiv-bench-loader PRIVATE primitiv::data)
endif()
