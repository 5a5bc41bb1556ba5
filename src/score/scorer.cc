#include "score/scorer.h"

#include <algorithm>
#include <cmath>

#include "score/decoding.h"
#include "score/labels.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostChanged = 20;

/// A float model that scores less was probably fed or read wrongly.
constexpr double kSuspectHeadline = 0.05;

struct RankedChange {
  std::pair<int64_t, double> weight;
  ChangedSample sample;
  size_t position = 0;
};

size_t position_of_output(const Graph& graph, const std::string& name) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.value(graph.outputs()[i]).name == name) {
      return i;
    }
  }
  return 0;
}

bool holds_non_finite(const Tensor& output) {
  const Tensor wide = output.converted(DType::Float32);
  const std::span<const float> values = wide.values<float>();
  return !std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
}

int64_t count_objects(const SampleTruth& sample) {
  return std::count_if(sample.objects.begin(), sample.objects.end(),
                       [](const Annotation& object) { return !object.is_crowd; });
}

int64_t count_objects(const GroundTruth& truth) {
  int64_t count = 0;
  for (const SampleTruth& sample : truth.samples) {
    count += count_objects(sample);
  }
  return count;
}

/// Answers that were lost come first, and among them those of which float was surest.
std::optional<RankedChange> class_change(const Predictions& before, const Predictions& after,
                                         int64_t label, const ClassNumbering& numbering) {
  const auto is_right = [&](const Predictions& best) {
    return !best.empty() && numbering.label_of(best.front().label) == label;
  };
  const auto answer = [&](const Predictions& best) {
    return best.empty() ? "NaN"
                        : fmt::format("{} ({})", numbering.label_of(best.front().label),
                                      readable(best.front().score));
  };
  if (before.empty() || after.empty() ? before.empty() == after.empty()
                                      : before.front().label == after.front().label) {
    return std::nullopt;
  }
  const double margin = before.empty() ? 0 : before[0].score - before[1].score;
  return RankedChange{
      {(is_right(before) ? 2 : 0) + (is_right(after) ? 1 : 0), std::isnan(margin) ? 0 : margin},
      {.description = fmt::format("label {}: {} became {}", label, answer(before), answer(after))}};
}

std::optional<RankedChange> box_change(SampleMark before, SampleMark after, int64_t objects) {
  const int64_t lost = before.hits - after.hits;
  const int64_t added = after.false_answers - before.false_answers;
  if (lost == 0 && added == 0) {
    return std::nullopt;
  }
  return RankedChange{{std::abs(lost) + std::abs(added), static_cast<double>(lost + added)},
                      {.description = fmt::format(
                           "{}: {} found and {} false became {} and {}", counted(objects, "object"),
                           before.hits, before.false_answers, after.hits, after.false_answers)}};
}

void relabel(Predictions& found, const ClassNumbering& numbering, const GroundTruth& truth) {
  for (Prediction& each : found) {
    each.label = numbering.label_of(each.label);
  }
  if (truth.has_boxes && !truth.source.empty()) {
    // What the labels have no category for is neither right nor false.
    std::erase_if(found,
                  [&](const Prediction& each) { return !truth.categories.contains(each.label); });
  }
}

}  // namespace

AccuracyScorer::AccuracyScorer(const Graph& reference, const OpenedSamples& samples,
                               const Laboratory& laboratory, ScoringOptions options)
    : laboratory_(laboratory), options_(std::move(options)), paths_(sample_paths(samples)) {
  if (reference.outputs().empty()) {
    fail(ErrorKind::Usage, "the model has no output to score; name one with --output");
  }
  output_name_ = reference.value(reference.outputs().front()).name;
  if (reference.outputs().size() > 1) {
    notes_.add(
        fmt::format("the first output, '{}', was scored; --output chooses another", output_name_));
  }
  read_truth();
  reference_ = predict(reference, "the reference");
  if (truth_.source.empty()) {
    adopt_reference_answers();
  }
  if (count_objects(truth_) == 0) {
    fail(ErrorKind::Usage, "there is nothing to find: {}",
         truth_.source.empty() ? "no labels were given, and no box reaches --min-score"
                               : truth_.source + " has no box in any of these samples");
  }
  if (!truth_.source.empty()) {
    choose_numbering();
  }
  reference_marks_ = mark(reference_, numbering_);
  note_poor_reference();
  note_idle_options();
}

void AccuracyScorer::read_truth() {
  if (!options_.classes.empty()) {
    classes_ = read_class_names(options_.classes, notes_);
  }
  if (!options_.labels.empty()) {
    truth_ = read_labels(options_.labels, paths_, classes_, notes_);
  } else if (!options_.input.empty()) {
    truth_ = labels_in_input(options_.input, paths_, classes_, notes_).value_or(GroundTruth());
  }
  if (truth_.source.empty() && (options_.label_offset || !classes_.empty())) {
    fail(ErrorKind::Usage, "--label-offset and --classes need labels; add --labels FILE");
  }
  truth_.samples.resize(paths_.size());
}

void AccuracyScorer::choose_head(const Tensor& output, const Tensors& inputs) {
  const bool has_labels = !truth_.source.empty();
  head_ = options_.head ? *options_.head
                        : recognize_head(output, inputs, has_labels ? &truth_ : nullptr);
  if (has_labels && truth_.has_boxes == (head_ == HeadKind::Classes)) {
    fail(ErrorKind::Usage, "the head '{}' cannot be scored on {}, which has {}", head_name(head_),
         truth_.source, truth_.has_boxes ? "boxes" : "no boxes; give COCO JSON, or --no-labels");
  }
  require_head(output, head_);
  output_shape_ = output.shape();
  input_frame_ = input_size(inputs).value_or(PixelSize{});
}

Predictions AccuracyScorer::read_output(const Tensor& output, const Tensors& inputs,
                                        size_t sample) const {
  // Only a head that has chosen its boxes, or one with open sizes, may change its shape.
  if (head_ == HeadKind::Classes && output.size() != element_count(output_shape_)) {
    fail(ErrorKind::BadShape, "it is {}, but the reference's was {} on the first sample",
         to_string(output.shape()), to_string(output_shape_));
  }
  if (output.shape() != output_shape_) {
    require_head(output, head_);
  }
  if (head_ == HeadKind::Classes) {
    return best_classes(output);
  }
  return decode_boxes(output, inputs, truth_.samples[sample],
                      {head_, options_.pictures, options_.nms_overlap});
}

std::vector<Predictions> AccuracyScorer::predict(const Graph& graph, std::string_view role) {
  const size_t position = position_of_output(graph, output_name_);
  const Engine engine = laboratory_.build(graph);
  Context context(engine, laboratory_.pool());
  std::vector<Predictions> predictions;
  std::vector<std::string> non_finite;
  for (size_t i = 0; i < paths_.size(); ++i) {
    laboratory_.report("scoring", i, paths_.size());
    const Sample sample = laboratory_.samples().load(i);
    const Tensors inputs = laboratory_.feed(graph, sample);
    const Tensor output = within(sample.origin, [&] { return context.run(inputs).at(position); });
    within(fmt::format("output '{}' on {}", output_name_, sample.origin), [&] {
      if (output_shape_.empty()) {
        choose_head(output, inputs);
      }
      predictions.push_back(read_output(output, inputs, i));
    });
    if (holds_non_finite(output)) {
      non_finite.push_back(paths_[i]);
    }
  }
  if (!non_finite.empty()) {
    notes_.add(fmt::format("{} gave NaN or infinity on {}, first {}; `plumb check` finds the cause",
                           role, counted(std::ssize(non_finite), "sample"), non_finite.front()));
  }
  return predictions;
}

void AccuracyScorer::adopt_reference_answers() {
  truth_.has_boxes = head_ != HeadKind::Classes;
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (!truth_.has_boxes && reference_[i].empty()) {
      fail(ErrorKind::Usage, "the reference gives NaN on {}, so its answer cannot be the label",
           paths_[i]);
    }
    for (const Prediction& each : reference_[i]) {
      if (truth_.has_boxes ? each.score >= options_.min_score && each.box.area() > 0
                           : truth_.samples[i].objects.empty()) {
        truth_.samples[i].objects.push_back({.label = each.label, .box = each.box});
      }
    }
  }
}

void AccuracyScorer::choose_numbering() {
  if (options_.label_offset) {
    numbering_ = offset_numbering(*options_.label_offset);
  } else if (truth_.has_boxes && !classes_.empty()) {
    numbering_ = numbering_by_name(classes_, truth_);
    notes_.add("each class was taken as " + numbering_.description);
  } else {
    const std::vector<ClassNumbering> numberings = usual_numberings(head_, truth_);
    std::vector<int64_t> hits(numberings.size());
    for (size_t i = 0; i < numberings.size(); ++i) {
      const std::unique_ptr<MarkSheet> marks = mark(reference_, numberings[i]);
      for (const SampleMark& sample : marks->samples()) {
        hits[i] += sample.hits;
      }
    }
    const size_t best = clearly_best(hits, count_objects(truth_));
    numbering_ = numberings[best];
    if (best != 0) {
      notes_.add(fmt::format("the model's class N was taken as {}, which gives {} in place of {}",
                             numbering_.description, counted(hits[best], "right answer"),
                             with_commas(hits.front())));
    } else if (truth_.has_boxes && truth_.categories.size() > 1) {
      notes_.add("the model's class N was taken as " + numbering_.description);
    }
  }
  if (!truth_.has_boxes) {
    require_labels_fit(truth_, numbering_.offset, element_count(output_shape_));
  }
}

std::unique_ptr<MarkSheet> AccuracyScorer::mark(std::vector<Predictions> predictions,
                                                const ClassNumbering& numbering) const {
  for (Predictions& sample : predictions) {
    relabel(sample, numbering, truth_);
  }
  return truth_.has_boxes ? mark_boxes(predictions, truth_, options_.min_score)
                          : mark_classes(predictions, truth_, element_count(output_shape_));
}

Predictions AccuracyScorer::counted_boxes(Predictions found) const {
  relabel(found, numbering_, truth_);
  std::erase_if(found, [&](const Prediction& each) { return each.score < options_.min_score; });
  return found;
}

std::string AccuracyScorer::name_of_label(int64_t label) const {
  const auto found = truth_.categories.find(label);
  return found == truth_.categories.end() || found->second.empty() ? std::to_string(label)
                                                                   : found->second;
}

void AccuracyScorer::note_poor_reference() {
  const double chance =
      truth_.has_boxes ? 0 : 1 / static_cast<double>(element_count(output_shape_));
  if (reference_metrics().front().value < chance + kSuspectHeadline) {
    notes_.add(fmt::format(
        "even the reference does little or no better than chance; check --mean, --scale, "
        "--channel-order, --resize{} and --label-offset",
        truth_.has_boxes ? ", --head" : ""));
  }
}

void AccuracyScorer::note_idle_options() {
  const ScoringOptions usual;
  if (options_.min_score != usual.min_score && head_ == HeadKind::Classes) {
    notes_.add("--min-score had no effect, since a classifier has no boxes");
  }
  if (options_.nms_overlap != usual.nms_overlap && !is_dense(head_)) {
    notes_.add(fmt::format("--nms-iou had no effect, since the head '{}' needs no suppression",
                           head_name(head_)));
  }
  if (!classes_.empty() && options_.label_offset && truth_.has_boxes) {
    notes_.add("--classes had no effect, since --label-offset numbers the categories");
  }
}

double AccuracyScorer::drop_of(const Graph& engine) {
  const std::vector<int> once(paths_.size(), 1);
  const std::unique_ptr<MarkSheet> marks = mark(predict(engine, "the engine"), numbering_);
  return 100 * (reference_marks_->headline(once) - marks->headline(once));
}

AccuracyChange AccuracyScorer::compare(const Graph& engine) {
  const std::vector<Predictions> predictions = predict(engine, "the engine");
  const std::unique_ptr<MarkSheet> marks = mark(predictions, numbering_);
  std::vector<RankedChange> changes;
  for (size_t i = 0; i < paths_.size(); ++i) {
    const SampleTruth& truth = truth_.samples[i];
    std::optional<RankedChange> change =
        truth_.has_boxes
            ? box_change(reference_marks_->samples()[i], marks->samples()[i], count_objects(truth))
            : class_change(reference_[i], predictions[i], truth.objects.front().label, numbering_);
    if (change) {
      change->sample.path = paths_[i];
      change->position = i;
      changes.push_back(std::move(*change));
    }
  }
  std::stable_sort(
      changes.begin(), changes.end(),
      [](const RankedChange& a, const RankedChange& b) { return a.weight > b.weight; });
  AccuracyChange result{.metrics = marks->metrics(),
                        .interval = bootstrap_difference(*reference_marks_, *marks),
                        .changed_count = changes.size()};
  for (size_t i = 0; i < std::min(changes.size(), kMostChanged); ++i) {
    ChangedSample& sample = result.changed_most.emplace_back(changes[i].sample);
    if (const size_t at = changes[i].position; truth_.has_boxes) {
      sample.truth = truth_.samples[at];
      sample.reference_boxes = counted_boxes(reference_[at]);
      sample.engine_boxes = counted_boxes(predictions[at]);
    }
  }
  return result;
}

}  // namespace plumb
