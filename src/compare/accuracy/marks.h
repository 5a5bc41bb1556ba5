#pragma once

// Matches predictions with the ground truth, and computes the accuracy metrics.

#include <memory>
#include <span>

#include "compare/accuracy/answers.h"

namespace plumb {

struct AccuracyMetric {
  std::string key;  ///< In JSON.
  std::string title;
  double value = 0;      ///< From 0 to 1, or NaN where there is nothing to divide by.
  bool is_share = true;  ///< False for a perplexity, which has no bound and is better low.
};

/// How one sample went. A classifier has one hit or one false answer, and a mask one a pixel.
struct SampleMark {
  int64_t hits = 0;
  int64_t false_answers = 0;
};

class MarkSheet {
 public:
  virtual ~MarkSheet() = default;

  /// The headline comes first: top-1, AP50, mean IoU or perplexity.
  virtual std::vector<AccuracyMetric> metrics() const = 0;

  /// The first of the metrics, on a resample in which sample i occurs `draws[i]` times.
  virtual double headline(std::span<const int> draws) const = 0;

  const std::vector<SampleMark>& samples() const { return samples_; }

 protected:
  std::vector<SampleMark> samples_;
};

/// The predictions' labels are the truth's, not the model's class numbers.
std::unique_ptr<MarkSheet> mark_classes(std::span<const Predictions> predictions,
                                        const GroundTruth& truth, int64_t class_count);

/// By COCO's rules. `min_score` bears on precision, recall and the samples' marks, and not on AP.
/// The headline, AP50, is the exact area under the precision envelope at an IoU of 0.5, as in
/// PASCAL VOC. The COCO metrics sample that envelope at 101 recalls, as pycocotools does, at 0.5
/// and at 0.5 to 0.95.
std::unique_ptr<MarkSheet> mark_boxes(std::span<const Predictions> predictions,
                                      const GroundTruth& truth, double min_score);

/// Each class's IoU is taken over the pixels of all pictures, and their mean over the classes that
/// are labelled or predicted anywhere.
std::unique_ptr<MarkSheet> mark_pixels(std::vector<PixelTally> tallies);

struct ConfidenceInterval {
  double low = 0;
  double high = 0;
};

/// The 95% confidence interval of `after`'s headline minus `before`'s, by a seeded paired
/// bootstrap.
ConfidenceInterval bootstrap_difference(const MarkSheet& before, const MarkSheet& after);

}  // namespace plumb
