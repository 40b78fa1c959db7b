// What the fuzzers share. A reader may refuse its input with an Error; what it accepts must survive being written.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "primitiv/io/array.h"

namespace primitiv::fuzz {

/// Each fuzzer defines it. An exception that leaves it is a find.
void try_input(std::string_view input);

/// Aborts unless it holds.
void expect(bool holds, const char *rule);
/// False if it throws an Error.
bool succeeds(const std::function<void()> &action);

/// A path in a folder of this process's own.
std::string scratch(const std::string &name);
/// Returns the path.
std::string write_file(const std::string &path, std::string_view bytes);
std::string contents_of(const std::string &path);

/// Removes the first byte and returns it, or 0 if there is none.
std::size_t take_byte(std::string_view &input);
std::string_view take(std::string_view &input, std::size_t count);

/// An array that was read must convert to numbers.
void check_array(const io::Array &array);
/// Reads the file as each kind of checkpoint, and saves and reloads what is accepted.
void check_checkpoint(const std::string &path);

}  // namespace primitiv::fuzz
