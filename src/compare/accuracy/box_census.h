#pragma once

// Several heads can share an output shape, so a wrong choice shows only in implausible boxes.

#include <array>
#include <bitset>
#include <optional>
#include <string>

#include "compare/accuracy/head_guesses.h"

namespace plumb {

/// Counts the boxes that no detector with this head would give.
class BoxCensus {
 public:
  /// Adds one sample's outputs.
  void add(const Head& head, const Tensors& outputs, const Tensors& inputs);

  /// Whether more samples would hardly change the answer.
  bool has_seen_enough() const;

  /// What is wrong with the boxes and what that suggests, if it is too much to be chance. Boxes
  /// that end before they begin suggest centres and sizes that were read as corners, and sizes that
  /// exceed the centres suggest the reverse. Boxes that lie outside the input, dwarf it or sit in
  /// its first pixels suggest offsets from anchors, which are not decoded. A wrong reading that
  /// gives plausible boxes, such as y before x, cannot be seen here.
  std::optional<std::string> nonsense() const;

  /// Whether these are plainly a trained detector's boxes. That asks more than making sense does,
  /// and the more the less their layout tells.
  bool shows_detector(HeadFit fit) const;

 private:
  enum Flaw : uint8_t { kInsideOut, kAstray, kInCorner, kFlawCount };

  static std::optional<Flaw> flaw_of(const BoxEdges& box, bool is_in_pixels);

  void add_scores(const Head& head, const BoxColumns& table, const BoxRows& rows);
  void add_box(const Head& head, const BoxRows& rows, int64_t row);
  int64_t count_flawed() const;

  int64_t boxes_ = 0;
  std::array<int64_t, kFlawCount> flawed_{};
  int64_t like_corners_ = 0;  // rows whose size exceeds their centre
  int64_t specks_ = 0;        // boxes too small to see
  std::bitset<16> regions_;   // of the input, four by four, that hold a box's centre
  bool has_odd_scores_ = false;
  bool has_class_everywhere_ = false;
};

}  // namespace plumb
