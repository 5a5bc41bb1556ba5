#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/limits.h"
#include "support/signals.h"

namespace plumb::fuzz {

struct InputFile {
  std::string name;
  std::string content;
  std::string path;  ///< Where it has been written.
};

/// At least one, all in one folder. The first is what a user would name.
using InputFiles = std::vector<InputFile>;

/// So small that whatever they admit is quick, even under the sanitizers.
Limits small_limits();

void read_model(const InputFiles& files);
void read_engine(const InputFiles& files);
void read_calibration(const InputFiles& files);
void read_config(const InputFiles& files);
void read_arrays(const InputFiles& files);
void read_dump(const InputFiles& files);
void read_bmp(const InputFiles& files);
void read_list(const InputFiles& files);
void read_label_file(const InputFiles& files);

/// Feeds inputs to one reader. An input is a protobuf message whose fields are, in turn, a file's
/// name and its content. A refusal is an answer; any other exception is a fault, and escapes.
class Target {
 public:
  /// Fails, listing the names, on an unknown one.
  explicit Target(std::string_view name);

  /// Returns whether the reader accepted it.
  bool run(std::string_view input) const;

 private:
  void (*read_)(const InputFiles&) = nullptr;
  bool holds_paths_ = false;
  TemporaryFolder scratch_;
};

}  // namespace plumb::fuzz
