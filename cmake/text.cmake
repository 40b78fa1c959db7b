# primitiv::text, a library of its own, so that the core links no regular expressions and no tables of Unicode.
primitiv_add_optional_library(text DESCRIPTION "Tokenizers and chat templates"
                              LIBRARIES onig utf8proc HEADERS oniguruma.h utf8proc.h)
if(TARGET primitiv_text)
  # Most of the code reads files and interprets templates, where compile time counts for more than run time.
  target_compile_options(primitiv_text PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)
endif()
