# The file formats need zlib, for gzip and checksums, and a JSON parser.
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
target_link_libraries(primitiv_objects PUBLIC ZLIB::ZLIB PRIVATE nlohmann_json::nlohmann_json)
