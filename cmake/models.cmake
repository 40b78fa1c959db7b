# primitiv::models, a library of its own, since it builds on the libraries of text and of images.
primitiv_add_optional_library(models DESCRIPTION "Published models, generation and fine-tuning" USES text data)
if(TARGET primitiv_models)
  # This code only records work for a device, so compile time counts for more than run time.
  target_compile_options(primitiv_models PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)
  target_precompile_headers(primitiv_models PRIVATE ${primitiv_common_headers} <filesystem> <fmt/format.h>)
endif()
