#pragma once

// What kind of outputs a model has, and how they are laid out.

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "compare/accuracy/answers.h"
#include "data/resample.h"
#include "tensor/tensor.h"

namespace plumb {

enum class HeadKind : uint8_t {
  Classes,       ///< One score a class.
  Ssd,           ///< Rows of image, class, score and corners.
  YoloV5,        ///< For each box: centre, size, objectness and a score a class.
  YoloV8,        ///< The same without objectness.
  EndToEnd,      ///< Rows of corners, score and class.
  YoloX,         ///< As YoloV5, with one box a cell, perhaps still relative to the cell.
  NanoDet,       ///< For each cell: a score a class, and bins of the distance to each edge.
  RtDetr,        ///< For each query: centre, size and independent scores of the classes.
  Detr,          ///< The same with logits that compete, the last for "no object".
  BoxesScores,   ///< Every candidate box in one output, and its scores in another.
  Detections,    ///< The chosen boxes, their scores and their classes, in separate outputs.
  TensorFlow,    ///< The same with y before x.
  Segmentation,  ///< A class, or a score for each class, at every pixel.
  Tokens,        ///< At each position of the input, logits of the token that follows.
};

/// As --head spells them, in the order of the enumeration.
inline constexpr std::array<std::string_view, 14> kHeadNames = {
    "classes", "ssd",  "yolov5",       "yolov8",     "end-to-end", "yolox",        "nanodet",
    "rt-detr", "detr", "boxes-scores", "detections", "tensorflow", "segmentation", "tokens"};

std::string_view head_name(HeadKind head);
std::optional<HeadKind> head_named(std::string_view name);

inline bool is_detector(HeadKind head) {
  return head != HeadKind::Classes && head != HeadKind::Segmentation && head != HeadKind::Tokens;
}

/// Some columns of an output that has a row for each box. There are none if `count` is 0.
struct OutputColumns {
  size_t output = 0;
  int64_t row_width = 0;
  bool is_transposed = false;  ///< The boxes run along the last axis.
  int64_t first = 0;
  int64_t count = 0;

  explicit operator bool() const { return count > 0; }

  OutputColumns slice(int64_t from, int64_t length) const {
    return {output, row_width, is_transposed, first + from, length};
  }
};

/// Where the parts of some boxes are stored.
struct BoxColumns {
  OutputColumns box;
  OutputColumns scores;  ///< One for each class or, with `label`, that class's.
  OutputColumns objectness;
  OutputColumns label;
  OutputColumns picture;         ///< If the boxes of a whole batch are in one list.
  std::vector<int64_t> strides;  ///< Of the grids whose cells the rows are, if boxes need them.
};

enum class BoxCoding : uint8_t {
  Corners,
  CornersYFirst,
  CentreAndSize,
  CellOffsets,   ///< The centre's offset from its cell and the size's logarithm, in strides.
  DistanceBins,  ///< For each edge, logits of its distance from the cell, in strides.
};

enum class ScoreCoding : uint8_t {
  Probabilities,
  SigmoidLogits,
  SoftmaxLogits,  ///< The last column is "no object".
};

enum class MaskCoding : uint8_t {
  ClassScores,  ///< A channel for each class.
  ClassIds,
  Probability,  ///< Of class 1, as against class 0.
  Logit,        ///< The same before a sigmoid.
};

struct MaskForm {
  MaskCoding coding = MaskCoding::ClassScores;
  int64_t channels = 1;
  bool has_channels_last = false;
};

/// How to read a model's outputs.
struct Head {
  HeadKind kind = HeadKind::Classes;
  std::vector<size_t> outputs;  ///< The positions of those that it reads, in rising order.
  MaskForm masks;               ///< For a segmentation. What follows is for detectors.

  std::vector<BoxColumns> tables;
  BoxCoding box_coding = BoxCoding::Corners;
  ScoreCoding score_coding = ScoreCoding::Probabilities;
  /// Whether coordinates are fractions of the input, or its pixels. Absent if no box has shown it.
  std::optional<bool> has_fractions;
  double cell_origin = 0;            ///< Where in its cell distances start: 0.5 is the middle.
  bool has_background = false;       ///< Class 0 is no object.
  bool has_one_class_a_box = false;  ///< Only a row's best class counts.
  bool has_more = false;  ///< Key points, a mask's coefficients or an angle follow the scores.
  std::optional<size_t> count_output;  ///< Holds how many of each picture's rows are boxes.
  std::optional<size_t> size_input;    ///< Holds the width and height that boxes are scaled to.
  /// Absent if the boxes need no suppression. It starts as what the head's authors measure with.
  std::optional<double> nms_overlap;

  size_t token_input = 0;  ///< For tokens: the places in a sample of their ids and their mask.
  size_t mask_input = SIZE_MAX;
};

/// The pictures in a sample.
struct PictureBatch {
  int64_t count = 1;
  PixelSize size;
  int64_t channels = 0;
};

/// Of the first input that could be pictures. Of its last three axes, the smaller of the first and
/// the last is taken for the channels.
std::optional<PictureBatch> input_pictures(const Tensors& inputs);

/// Whether a map has the input's proportions, to within a cell, as a mask of it would.
bool has_proportions_of(PixelSize map, PixelSize input);

/// Nothing, unless these outputs are plainly a detector's; `wanted` limits it to one kind, and then
/// they need only make sense as that. A sample in which nothing was found may not show it, so ask
/// again on the next. Never throws.
std::optional<Head> recognize_detector(const Tensors& outputs, const Tensors& inputs,
                                       std::optional<HeadKind> wanted = {});

}  // namespace plumb
