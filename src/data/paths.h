#pragma once

// What reading and writing samples needs from the file system, on plain strings.

#include <string>
#include <vector>

namespace plumb {

/// These follow links, and are false for a path that cannot be examined.
bool path_exists(const std::string& path);
bool is_file(const std::string& path);
bool is_folder(const std::string& path);

/// `name` itself if it is absolute.
std::string join_path(const std::string& folder, const std::string& name);

/// Empty for a bare name.
std::string folder_of(const std::string& path);

/// The last part, whatever slashes or dots follow it.
std::string name_of_path(const std::string& path);
std::string stem_of(const std::string& path);

/// With its dot, in lower case.
std::string extension_of(const std::string& path);

/// The names in a folder, in byte order, without hidden ones.
std::vector<std::string> list_folder(const std::string& path);

/// Makes the folder and those above it, unless they exist.
void make_folder(const std::string& path);

}  // namespace plumb
