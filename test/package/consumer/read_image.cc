// Prints an image's shape.
#include <primitiv/data.h>

#include <cstdio>

int main(int /*argc*/, char **argv) { std::puts(primitiv::data::read_image(argv[1]).shape().to_string().c_str()); }
