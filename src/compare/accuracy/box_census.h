#pragma once

// Several heads can share an output shape, so a wrong choice shows only in implausible boxes.

#include <array>
#include <optional>
#include <string>

#include "compare/accuracy/heads.h"

namespace plumb {

/// Counts the boxes that no detector with this head would give.
class BoxCensus {
 public:
  /// Adds one sample's output, which has the head's shape.
  void add(const Tensor& output, HeadKind head, PixelSize input);

  /// Whether more samples would hardly change the answer.
  bool has_seen_enough() const;

  /// What is wrong with the boxes and what that suggests, if it is too much to be chance.
  std::optional<std::string> nonsense() const;

 private:
  enum Flaw : uint8_t { kInsideOut, kAstray, kInCorner, kFlawCount };

  static std::optional<Flaw> flaw_of(const BoxEdges& box, bool is_in_pixels);

  int64_t boxes_ = 0;
  std::array<int64_t, kFlawCount> flawed_{};
  int64_t like_corners_ = 0;  // a dense head's rows whose size exceeds their centre
};

}  // namespace plumb
