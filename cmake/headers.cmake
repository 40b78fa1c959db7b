# Finds and installs the public headers: the generated ones, and all that each library's main header includes. The rest
# are internal.
set(generated ${PROJECT_BINARY_DIR}/include/primitiv)
if(WIN32 AND primitiv_type STREQUAL STATIC)
  set(PRIMITIV_STATIC ON)
endif()
configure_file(cmake/config.h.in ${generated}/config.h)
configure_file(cmake/version.h.in ${generated}/version.h)
install(FILES ${generated}/config.h ${generated}/version.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/primitiv)

# Sets `result` to the header `first` and all that it includes, but for those in the further arguments.
function(primitiv_find_headers result first)
  set(unread ${first})
  set(found)
  while(unread)
    list(POP_FRONT unread header)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${header} AND NOT header IN_LIST found AND NOT header IN_LIST ARGN)
      list(APPEND found ${header})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
      file(STRINGS ${PROJECT_SOURCE_DIR}/${header} included REGEX "^#include \"")
      list(TRANSFORM included REPLACE "#include \"(.*)\".*" "\\1")
      list(APPEND unread ${included})
    endif()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(primitiv_install_headers component)
  foreach(header IN LISTS ARGN)
    get_filename_component(folder ${header} DIRECTORY)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder} COMPONENT ${component})
  endforeach()
endfunction()

primitiv_find_headers(main_headers primitiv/primitiv.h)
primitiv_find_headers(mpi_headers primitiv/distributed/world.h ${main_headers})
primitiv_install_headers(primitiv ${main_headers})
set(public_headers ${main_headers} ${mpi_headers})  # Each optional library adds its own.
