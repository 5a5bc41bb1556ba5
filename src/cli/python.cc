#include "cli/python.h"

#include <filesystem>

#include "data/paths.h"

namespace plumb::cli {

// The program is in bin/ or, from a wheel that bundles its libraries, under site-packages/.
std::string own_python() {
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored);
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    if (is_file(folder / "pyvenv.cfg") && is_file(folder / "bin" / "python")) {
      return folder / "bin" / "python";
    }
  }
  return "";
}

}  // namespace plumb::cli
