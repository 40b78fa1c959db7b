# The OpenGL device and the gles engine. They need headers only, since EGL is loaded when one of them is asked for.
find_path(PRIMITIV_EGL_HEADERS EGL/eglext.h)
find_path(PRIMITIV_GLES_HEADERS GLES3/gl31.h)
if(NOT PRIMITIV_EGL_HEADERS OR NOT PRIMITIV_GLES_HEADERS)
  message(STATUS "Building without OpenGL, which needs the headers of EGL and OpenGL ES")
  set(PRIMITIV_USE_OPENGL OFF)
  return()
endif()

file(GLOB opengl_sources CONFIGURE_DEPENDS primitiv/devices/opengl/*.cc)
target_sources(primitiv_objects PRIVATE ${opengl_sources})
target_include_directories(primitiv_objects SYSTEM PUBLIC ${PRIMITIV_EGL_HEADERS} ${PRIMITIV_GLES_HEADERS})
target_link_libraries(primitiv_objects PUBLIC ${CMAKE_DL_LIBS})
