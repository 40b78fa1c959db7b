# primitiv::text, a library of its own, so that the core links no regular expressions and no tables of Unicode.
primitiv_add_optional_library(text DESCRIPTION "Tokenizers and chat templates"
                              LIBRARIES onig utf8proc HEADERS oniguruma.h utf8proc.h)
if(TARGET primitiv_text)
  # More optimisation would double the time to compile, and gain little.
  target_compile_options(primitiv_text PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)
  target_precompile_headers(primitiv_text PRIVATE <algorithm> <functional> <map> <memory> <optional> <sstream>
                                                  <unordered_map> <vector> <fmt/format.h>)
endif()
