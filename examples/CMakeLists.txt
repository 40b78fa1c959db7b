# This folder also builds by itself, against an installed primitiv.
if(NOT TARGET primitiv::primitiv)
  cmake_minimum_required(VERSION 3.22)
  project(primitiv_examples CXX)
  find_package(primitiv REQUIRED OPTIONAL_COMPONENTS mpi)
endif()
find_package(CLI11 REQUIRED)

# The library does all the work, and optimizing CLI11 would triple an example's compile time.
add_compile_options(-O0)
link_libraries(primitiv::primitiv CLI11::CLI11)
add_library(mnist_parts OBJECT mnist_options.cc mnist_report.cc)

function(add_example name)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME primitiv-${name} INSTALL_RPATH "${primitiv_program_rpath}")
  # The build folder has the short name too.
  add_custom_command(TARGET ${name} POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:${name}>
                                                       $<TARGET_FILE_DIR:${name}>/${name})
endfunction()

add_example(xor)
add_example(mnist mnist_parts)
add_example(char_lm)
if(TARGET primitiv::mpi)
  add_example(mnist_mpi mnist_parts primitiv::mpi)
  install(TARGETS mnist_mpi COMPONENT mpi)
endif()
install(TARGETS xor mnist char_lm)
install(DIRECTORY ./ DESTINATION share/primitiv/examples)
