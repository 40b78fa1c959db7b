# Embeds the files of kernels/ in the library, and adds the code that GPU devices share.

# OpenCL C has no namespaces, so kernels that are compiled together get a suffix on each of their types and functions.
# This appends those of one file to `kernel_names`. It finds the declarations that start in the first column. A file
# lists any other, such as one that a macro makes, in a comment that starts with "// Declares:".
function(collect_kernel_names path)
  file(READ ${path} text)
  string(REGEX REPLACE "[];[]" "@" text "\n${text}")  # These would upset CMake's lists.
  string(REGEX REPLACE "OPERAND\\(([A-Za-z_]+)\\)" "OPERAND_\\1" text "${text}")
  string(REGEX REPLACE "__attribute__\\(\\([^\n]*\\)\\) " "" text "${text}")
  set(name "[A-Za-z_][A-Za-z_0-9]*")
  set(found)
  foreach(pattern "\n(ALWAYS_INLINE|__kernel) [^(\n]*[ *](${name})\\(" "\n(}|typedef[^{\n]*)[ *](${name})@"
                  "\n(STRUCT\\(|struct [^{\n]* )(${name})(\\)| {)" "\n(// Declares:) ([^\n]*)")
    string(REGEX MATCHALL "${pattern}" declarations "${text}")
    list(TRANSFORM declarations REPLACE "${pattern}" "\\2")
    list(APPEND found ${declarations})
  endforeach()
  # A file with OPERAND(x) is included twice, once as a_x and once as b_x.
  list(TRANSFORM found REPLACE "OPERAND_(.*)" "a_\\1 b_\\1")
  string(REPLACE " " ";" found "${found}")
  set(kernel_names ${kernel_names} ${found} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(lookups)
set(kernel_names)
foreach(path ${kernel_files})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/kernels ${path})
  # The text goes in as bytes, since some compilers limit the length of a string literal.
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND lookups "  if (name == \"${name}\") {\n"
         "    static const unsigned char bytes[] = {${bytes}};\n"
         "    return {reinterpret_cast<const char *>(bytes), sizeof bytes};\n  }\n")
  # The files of dialects/ form the prelude, which a module has only once.
  if(name MATCHES "\\.cl$" AND NOT name MATCHES "^dialects/")
    collect_kernel_names(${path})
  endif()
endforeach()
list(REMOVE_DUPLICATES kernel_names)
list(JOIN kernel_names "\", \"" kernel_names)
configure_file(cmake/kernel_files.cc.in ${PROJECT_BINARY_DIR}/kernel_files.cc @ONLY)

file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS primitiv/devices/gpu/*.cc)
target_sources(primitiv_objects PRIVATE ${gpu_sources} ${PROJECT_BINARY_DIR}/kernel_files.cc)
