#pragma once

#include <string>
#include <string_view>

#include "tensor/dtype.h"

namespace plumb {

/// The version and flags of a trtexec, parsed from its --help.
class TrtexecHelp {
 public:
  explicit TrtexecHelp(std::string text);

  bool lists(std::string_view flag) const;

  /// Such as "TensorRT v8601". TensorRT 7 prints none, and gets "TensorRT 7".
  const std::string& title() const { return title_; }

  /// For behaviour that changed between releases with no new flag. 7.2 is reported as 7.1.
  bool is_before(int major, int minor = 0) const { return release_ < 100 * major + minor; }

  /// The type in which a tensor of the model's type is fed.
  DType bound_type(DType type) const {
    return type == DType::Int64 && is_before(9) ? DType::Int32 : type;
  }

 private:
  std::string text_;
  std::string title_ = "TensorRT 7";
  int release_ = 0;  // 806 for 8.6
};

}  // namespace plumb
