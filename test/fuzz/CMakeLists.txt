# The fuzzers, a project of their own for Clang, which `./run fuzz` builds and runs. They compile the readers alone.
cmake_minimum_required(VERSION 3.22)
project(primitiv_fuzzers CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

add_compile_options(-O1 -g1 -Wall -Wextra -Wpedantic -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(REAL_PATH ../.. root)
file(GLOB formats CONFIGURE_DEPENDS ${root}/primitiv/io/*.cc)
file(GLOB data_formats CONFIGURE_DEPENDS ${root}/primitiv/data/*.cc)
list(FILTER data_formats EXCLUDE REGEX "/(image_folder|image_loader|transforms).cc$")
file(GLOB_RECURSE text CONFIGURE_DEPENDS ${root}/primitiv/text/*.cc)
set(report ${root}/primitiv/train/html_report.cc ${root}/primitiv/train/svg_chart.cc)
add_library(readers STATIC ${formats} ${data_formats} ${text} ${report}
                           ${root}/primitiv/base/error.cc ${root}/primitiv/base/log.cc
                           ${root}/primitiv/base/printable.cc ${root}/primitiv/base/require.cc
                           ${root}/primitiv/devices/gpu/disk_cache.cc harness.cc)
target_include_directories(readers PUBLIC ${root})
target_link_libraries(readers PUBLIC fmt::fmt spdlog::spdlog ZLIB::ZLIB nlohmann_json::nlohmann_json
                      jpeg png webpdemux webp zip onig utf8proc)

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE readers)
endforeach()

set(model_readers json records labelled_data generation_options)
list(TRANSFORM model_readers REPLACE "(.+)" "${root}/primitiv/models/\\1.cc")
target_sources(readers PRIVATE ${model_readers})
