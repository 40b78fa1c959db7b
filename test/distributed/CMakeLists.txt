# ranks.cc is run under mpirun by mpi_test.py, which is told of no mpirun if MPI is missing.
if(TARGET primitiv::mpi)
  add_executable(primitiv-test-ranks ranks.cc)
  target_link_libraries(primitiv-test-ranks PRIVATE primitiv::mpi)
  set(mpirun ${MPIEXEC_EXECUTABLE})
endif()
add_test(NAME mpi COMMAND ${PRIMITIV_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/mpi_test.py)
list(JOIN devices "," device_list)
set_property(TEST mpi PROPERTY ENVIRONMENT PROGRAMS=$<TARGET_FILE_DIR:mnist> DEVICES=${device_list} MPIRUN=${mpirun}
                                           PYTHONPATH=${PROJECT_SOURCE_DIR}/test/examples
                                           XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache)
