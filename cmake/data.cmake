# primitiv::data, a library of its own, so that the core links no library of images or archives.
primitiv_add_optional_library(data DESCRIPTION "Reading images, tables and archives"
                              LIBRARIES jpeg png webpdemux webp zip
                              HEADERS jpeglib.h png.h webp/demux.h webp/decode.h zip.h)
