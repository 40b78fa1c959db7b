# primitiv::mpi, a small library of its own, so that the core never links MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found (Debian: libopenmpi-dev), so primitiv::mpi is left out")
  return()
endif()

add_library(primitiv_mpi ${primitiv_type} primitiv/distributed/world.cc)
add_library(primitiv::mpi ALIAS primitiv_mpi)
target_link_libraries(primitiv_mpi PUBLIC primitiv PRIVATE MPI::MPI_CXX)
set_target_properties(primitiv_mpi PROPERTIES EXPORT_NAME mpi INSTALL_RPATH ${origin} VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
primitiv_hide_symbols(primitiv_mpi)
install(TARGETS primitiv_mpi EXPORT primitivMpiTargets COMPONENT mpi)
install(EXPORT primitivMpiTargets NAMESPACE primitiv:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/primitiv COMPONENT mpi)
primitiv_install_headers(mpi ${mpi_headers})
