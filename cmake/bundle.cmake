# Run by cpack. Gives the tarball a copy of each library that a bare system lacks, in lib/primitiv/, with the licence
# that Debian keeps for it. The C and C++ runtimes, MPI and the drivers are the machine's own.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(library ${root}/${CPACK_PRIMITIV_LIBDIR}/libprimitiv.so)
if(CPACK_GENERATOR STREQUAL DEB OR NOT EXISTS ${library})
  return()
endif()

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${library} RESOLVED_DEPENDENCIES_VAR dependencies
     PRE_INCLUDE_REGEXES "^lib(fmt|spdlog|clblast|OpenCL)\\." PRE_EXCLUDE_REGEXES ".")
foreach(path IN LISTS dependencies)
  get_filename_component(name ${path} NAME)
  file(REAL_PATH ${path} path)
  configure_file(${path} ${root}/${CPACK_PRIMITIV_LIBDIR}/primitiv/${name} COPYONLY)
  execute_process(COMMAND dpkg-query --search ${path} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  if(EXISTS /usr/share/doc/${owner}/copyright)
    configure_file(/usr/share/doc/${owner}/copyright ${root}/${CPACK_PRIMITIV_LIBDIR}/primitiv/${name}.copyright COPYONLY)
  else()
    message(WARNING "The tarball holds ${name} without its licence, which was not found")
  endif()
endforeach()
