# These tests use the libraries as a program does.
set_property(TARGET ${program} PROPERTY LINK_LIBRARIES primitiv_test_support primitiv::models)
