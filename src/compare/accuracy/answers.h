#pragma once

// A model's predictions for a sample, and the ground truth. For a classifier, the boxes are unused.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace plumb {

struct BoxEdges {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  bool operator==(const BoxEdges&) const = default;

  double area() const;
  double area_shared_with(const BoxEdges& other) const;

  /// Intersection over union.
  double overlap(const BoxEdges& other) const;
};

struct Prediction {
  int64_t label = 0;
  double score = 0;
  BoxEdges box;
};

/// For one sample, by falling score.
using Predictions = std::vector<Prediction>;

struct Annotation {
  int64_t label = 0;
  BoxEdges box;
  bool is_crowd = false;  ///< COCO's iscrowd: need not be found; boxes inside it are ignored.
};

struct SampleTruth {
  std::vector<Annotation> objects;
  int64_t width = 0;  ///< Of the image that the boxes are in. 0 stands for the model's input.
  int64_t height = 0;
};

/// One class's pixels in a picture.
struct ClassPixels {
  int64_t label = 0;
  int64_t labelled = 0;
  int64_t predicted = 0;
  int64_t hits = 0;  ///< Those that are both.

  bool operator==(const ClassPixels&) const = default;
};

/// For one picture, the classes that it has or was given.
using PixelTally = std::vector<ClassPixels>;

/// How well the tokens of one sample were predicted.
struct TokenTally {
  double nats = 0;  ///< The sum of their negative log-likelihoods.
  int64_t tokens = 0;
  int64_t hits = 0;  ///< Those that were the likeliest.
};

struct GroundTruth {
  std::string source;  ///< For messages.
  std::vector<SampleTruth> samples;
  bool has_boxes = false;

  /// A COCO file's categories, or the class names that were numbered in alphabetical order.
  std::map<int64_t, std::string> categories;
};

}  // namespace plumb
