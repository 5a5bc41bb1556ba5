#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "candidates/runtime.h"
#include "targets/tensorrt/trtexec_help.h"

namespace plumb {

/// The only runtime option that is not a trtexec flag. It leaves TF32 on, TensorRT's default.
inline constexpr std::string_view kTf32Setting = "tf32";

/// Fails on a runtime option that is not a flag, or that plumb must choose itself.
std::vector<std::string> trtexec_user_flags(const std::vector<std::string>& settings);

/// Chooses the flags for a run, from those that the release lists and the user's own.
class TrtexecArguments {
 public:
  /// The help must outlive it.
  TrtexecArguments(const TrtexecHelp& help, std::vector<std::string> user_flags, bool allows_tf32);

  bool turns_tf32_off() const { return turns_tf32_off_; }

  /// The flags that build the job's model at its precision. They are --stronglyTyped where the
  /// release has it, and otherwise --fp16 or --int8, with the float32 layers pinned from 8.4 on.
  std::vector<std::string> building_flags(const RuntimeJob& job) const;

  /// Adds to `flags` those for a single inference or, if `is_timed`, for a warm-up and a second of
  /// them. Then come the user's, which override any of the same name.
  std::vector<std::string> completed(std::vector<std::string> flags, bool is_timed) const;

 private:
  bool is_from_user(std::string_view flag) const;
  bool is_strongly_typed() const;

  const TrtexecHelp& help_;
  std::vector<std::string> user_flags_;
  bool turns_tf32_off_;
};

}  // namespace plumb
