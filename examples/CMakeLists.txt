find_package(CLI11 REQUIRED)

# The library does all the work, and optimizing CLI11 would triple an example's compile time.
function(add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE primitiv::primitiv CLI11::CLI11)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

add_example(xor xor.cc)
add_example(mnist mnist.cc mnist_report.cc)
add_example(char_lm char_lm.cc)
