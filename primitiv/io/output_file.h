// Writing a file so that its path holds either the old contents or the new, whatever happens.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace primitiv::io {

/// What a write does if its path is a symbolic link.
enum class Link { FOLLOW, REPLACE };

/// Writes the pieces to a temporary file beside the target, syncs it and renames it. A symbolic link is followed, the
/// old file's permissions are kept, and a pipe or device is written directly. The caller adds the file's name to
/// errors.
void write_atomically(const std::string &path, const std::vector<std::span<const std::uint8_t>> &pieces);
/// The same for the pieces that `produce` hands to its argument, so that they need not all exist at once.
using Sink = std::function<void(std::span<const std::uint8_t>)>;
void write_atomically(const std::string &path, const std::function<void(const Sink &)> &produce,
                      Link link = Link::FOLLOW);

}  // namespace primitiv::io
