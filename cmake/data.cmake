# primitiv::data, a library of its own, so that the core links no library of images or archives.
set(data_libraries jpeg png webpdemux webp zip)
set(data_headers jpeglib.h png.h webp/demux.h webp/decode.h zip.h)
# glibc has iconv built in. But where libiconv is installed, its header is the one that is found.
find_library(PRIMITIV_iconv_LIBRARY iconv)
if(PRIMITIV_iconv_LIBRARY)
  list(APPEND data_libraries iconv)
  list(APPEND data_headers iconv.h)
endif()
primitiv_add_optional_library(data DESCRIPTION "Reading images, tables and archives" LIBRARIES ${data_libraries}
                              HEADERS ${data_headers})
