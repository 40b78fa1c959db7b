# This folder also builds by itself, against an installed primitiv.
if(NOT TARGET primitiv::primitiv)
  cmake_minimum_required(VERSION 3.22)
  project(primitiv_examples CXX)
  find_package(primitiv REQUIRED OPTIONAL_COMPONENTS mpi models)
endif()
find_package(CLI11 REQUIRED)

# The library does all the work, and optimizing CLI11 would triple an example's compile time.
add_compile_options(-O0)
link_libraries(primitiv::primitiv CLI11::CLI11)
add_library(example_parts STATIC common/files.cc common/output_folder.cc common/terminal.cc)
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
add_example(pinn)
add_example(tree_lstm)
add_example(mnist mnist_parts example_parts)
add_example(char_lm example_parts)
if(TARGET primitiv::mpi)
  add_example(mnist_mpi mnist_parts example_parts primitiv::mpi)
  install(TARGETS mnist_mpi COMPONENT mpi)
endif()

if(TARGET primitiv::models)
  add_library(fine_tuning_parts STATIC common/fine_tuning.cc)
  target_link_libraries(fine_tuning_parts PUBLIC example_parts primitiv::models)
  add_example(llm fine_tuning_parts)
  add_example(classify fine_tuning_parts)
  install(TARGETS llm classify COMPONENT models)
endif()
install(TARGETS xor pinn tree_lstm mnist char_lm)
install(DIRECTORY ./ DESTINATION share/primitiv/examples)
