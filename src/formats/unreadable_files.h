#pragma once

// What people pass in place of a model that plumb reads, and what they should do instead.

#include <string>

namespace plumb {

/// Fails, with advice, if `path` is a SavedModel's folder, or the stem of a checkpoint's files.
void refuse_unreadable_folder(const std::string& path);

/// Fails with what the file seems to be. It is for one that no importer accepted.
[[noreturn]] void refuse_unreadable_file(const std::string& path);

}  // namespace plumb
