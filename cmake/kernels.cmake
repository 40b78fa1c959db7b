# Embeds kernels/ as bytes, since some compilers limit the length of a string literal, and adds the code that GPU
# devices share.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(lookups)
foreach(path ${kernel_files})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/kernels ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND lookups "  if (name == \"${name}\") {\n"
         "    static const unsigned char bytes[] = {${bytes}};\n"
         "    return {reinterpret_cast<const char *>(bytes), sizeof bytes};\n  }\n")
endforeach()
configure_file(cmake/kernel_files.cc.in ${PROJECT_BINARY_DIR}/kernel_files.cc @ONLY)

file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS primitiv/devices/gpu/*.cc)
target_sources(primitiv_objects PRIVATE ${gpu_sources} ${PROJECT_BINARY_DIR}/kernel_files.cc)
