#include "cli/output_files.h"

#include "data/paths.h"
#include "formats/tidl/load_network.h"
#include "support/files.h"

namespace plumb::cli {

void guard_named_files(const Arguments& arguments) {
  FileGuard& guard = arguments.files();
  for (const char* option :
       {"MODEL", "--weights", "--reference", "--plugin", "--input", "--calibrate", "--labels",
        "--classes", "--traces", "--layer-info", "EXPECTED", "ACTUAL", "--python"}) {
    for (const std::string& word : arguments.all(option)) {
      guard.will_read(
          tidl::with_named_files(path_exists(word) ? word : word.substr(word.find('=') + 1)));
    }
  }
  for (const char* option : {"--json", "-o", "--html", "--csv", "--calibration-cache"}) {
    if (const std::string path = arguments.text(option); !path.empty() && path != "-") {
      guard.will_write(path, option);
    }
  }
}

void require_room_for(const std::string& path) {
  make_folder(folder_of(path));
  // A pipe is not tried, since its reader would take the trial for the whole file.
  if (!path_exists(path) || is_folder(path) || is_file(path)) {
    const AtomicFile trial(path);
  }
}

}  // namespace plumb::cli
