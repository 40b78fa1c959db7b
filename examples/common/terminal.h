// Printing text that comes from users and their files, so that a terminal shows it and does not obey it.
#pragma once

#include <exception>
#include <string>
#include <string_view>

// The text with \xNN for each byte of a control character that is not in `kept`, and for each that is not UTF-8.
std::string printable(std::string_view text, std::string_view kept = "");

// What a model has written, for standard output. A terminal gets it `printable`, and a file or a pipe unchanged.
std::string model_output(std::string_view text);

// Prints the message on standard error, and returns the exit status.
int report_failure(const char *program, const std::exception &error);

// For CLI11's `failure_message`, whose own would quote the arguments unescaped.
inline constexpr auto usage_failure = [](const auto * /*app*/, const std::exception &error) {
  return printable(error.what()) + "\nRun with --help for more information.\n";
};
