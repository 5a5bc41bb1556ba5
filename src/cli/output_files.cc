#include "cli/output_files.h"

#include <filesystem>

#include "formats/tidl/load_network.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb::cli {
namespace {

bool is_same_place(const std::string& a, const std::string& b) {
  const auto place_of = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  return FileSet(std::span(&a, 1)).contains(b) ||
         (!place_of(a).empty() && place_of(a) == place_of(b));
}

std::string after_name(const std::string& word) {
  return word.substr(word.find('=') + 1);
}

}  // namespace

bool names_place(const std::string& word, const std::string& path) {
  return is_same_place(path, word) || is_same_place(path, after_name(word));
}

FileSet files_named(const Arguments& arguments) {
  FileSet files;
  for (const char* option : {"MODEL", "--weights", "--reference", "--plugin", "--input",
                             "--calibrate", "--labels", "--classes"}) {
    for (const std::string& word : arguments.all(option)) {
      for (const std::string& file :
           tidl::with_named_files(path_exists(word) ? word : after_name(word))) {
        files.add(file);
      }
    }
  }
  return files;
}

void require_room_for(const std::string& path) {
  make_folder(folder_of(path));
  // A pipe is not tried, since its reader would take the trial for the whole file.
  if (!path_exists(path) || is_folder(path) || is_file(path)) {
    const AtomicFile trial(path);
  }
}

void require_writable(const std::string& option, const Arguments& arguments) {
  const std::string path = arguments.text(option);
  if (files_named(arguments).contains(path)) {
    fail(ErrorKind::Usage, "{} would overwrite {}, which is being read; choose another name",
         option, path);
  }
  require_room_for(path);
}

}  // namespace plumb::cli
