// Prints the ids of a word.
#include <primitiv/text.h>

#include <cstdio>

int main(int /*argc*/, char **argv) {
  for (const unsigned id : primitiv::text::Tokenizer(argv[1]).encode("Playing")) std::printf("%u ", id);
  std::puts("");
}
