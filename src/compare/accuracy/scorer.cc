#include "compare/accuracy/scorer.h"

#include <algorithm>
#include <cmath>

#include "candidates/counterparts.h"
#include "candidates/engine_candidate.h"
#include "candidates/real_candidate.h"
#include "compare/accuracy/head_choice.h"
#include "compare/accuracy/labels.h"
#include "compare/batch.h"
#include "compare/padding.h"
#include "compare/verdict.h"
#include "data/paths.h"
#include "graph/decoder_bindings.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// So many of the samples that changed most are described.
constexpr size_t kMostChanged = 20;

/// A detector's head may not show on a picture in which it finds nothing.
constexpr size_t kMostSamplesForHead = 16;

/// A float model that scores less was probably fed or read wrongly.
constexpr double kSuspectHeadline = 0.05;

bool holds_non_finite(const Tensor& output) {
  const Tensor wide = output.converted(DType::Float32);
  const std::span<const float> values = wide.values<float>();
  return !std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
}

Tensors run_on(Candidate& candidate, size_t id, const Sample& sample) {
  return within(sample.origin, [&] { return candidate.run(id, sample); });
}

/// As the slices of a stack are named, so that one set of labels serves for either.
std::string picture_in_batch(const std::string& sample, int64_t place, int64_t count) {
  if (count == 1) {
    return sample;
  }
  const std::string stem = is_file(sample) ? join_path(folder_of(sample), stem_of(sample)) : sample;
  return fmt::format("{}_{:0{}}", stem, place, std::to_string(count - 1).size());
}

std::unique_ptr<ScoringTask> task_for(ScoringSetup& setup) {
  if (is_detector(setup.head.kind)) {
    return box_task(setup);
  }
  if (setup.head.kind == HeadKind::Tokens) {
    return token_task(setup);
  }
  return setup.head.kind == HeadKind::Classes ? class_task(setup) : mask_task(setup);
}

/// A decoder is scored on tokens unless the user has asked for something else. So is any model with
/// an integer input, if they ask for that.
std::optional<Head> token_head(const Graph& graph, const ScoringOptions& options,
                               const Workspace& workspace) {
  const std::optional<DecoderBindings> decoder = find_decoder(graph);
  const bool is_meant =
      decoder && decoder->logits != kNone && !options.has_labels() && !options.needs_labels;
  if (options.head ? options.head != HeadKind::Tokens : !is_meant) {
    return std::nullopt;
  }
  const ValueIds& inputs = graph.inputs();
  const size_t mask = decoder ? decoder->mask : Padding::find_mask(graph);
  size_t tokens = decoder ? decoder->tokens : 0;
  while (tokens < inputs.size() &&
         (tokens == mask || !is_integer(graph.value(inputs[tokens]).dtype))) {
    ++tokens;
  }
  if (tokens == inputs.size() || options.has_labels()) {
    fail(ErrorKind::Usage,
         "the head 'tokens' takes its labels from an input of token ids, and no others");
  }
  const ValueIds& outputs = graph.outputs();
  const auto logits = std::find(outputs.begin(), outputs.end(), decoder ? decoder->logits : kNone);
  const std::vector<size_t> places = workspace.places_of_inputs(graph);
  return Head{
      .kind = HeadKind::Tokens,
      .outputs = {logits == outputs.end() ? 0 : static_cast<size_t>(logits - outputs.begin())},
      .token_input = places[tokens],
      .mask_input = mask == kNone ? kNone : places[mask]};
}

}  // namespace

AccuracyScorer::AccuracyScorer(const Graph& reference, const OpenedSamples& samples,
                               Workspace& workspace, ScoringOptions options,
                               std::shared_ptr<const Backend> backend)
    : workspace_(workspace),
      backend_(std::move(backend)),
      output_names_(value_names(reference, reference.outputs())),
      setup_{.options = std::move(options)} {
  if (output_names_.empty()) {
    fail(ErrorKind::Usage, "the model has no output to score; name one with <<output>>");
  }
  EngineCandidate candidate(reference, workspace, {});
  if (std::optional<Head> tokens = token_head(reference, setup_.options, workspace)) {
    setup_.head = std::move(*tokens);
    setup_.pictures = sample_paths(samples);
    setup_.truth.source = "their own next tokens";
    batch_sizes_.assign(samples.size(), 1);
    prepare(candidate);
  } else {
    candidate.prepare(reference.outputs());
    choose_head(candidate);
    list_pictures(samples, candidate);
    read_truth();
  }
  task_ = task_for(setup_);
  reference_ = read_answers(candidate, /*is_reference=*/true);
  task_->settle(reference_);
  reference_.marks = task_->mark(reference_);
  add_notes();
}

void AccuracyScorer::choose_head(Candidate& reference) {
  const HeadHints hints = hints_in(setup_.options);
  const Samples& samples = workspace_.samples();
  const Sample first = samples.load(0);
  std::optional<Head> head;
  for (size_t i = 0; !head && i < std::min(samples.size(), kMostSamplesForHead); ++i) {
    const Sample sample = i == 0 ? first : samples.load(i);
    head = evident_head(run_on(reference, i, sample), sample.inputs, hints);
  }
  setup_.head = head ? *head : likeliest_head(run_on(reference, 0, first), first.inputs, hints);
  if (setup_.head.has_more && !hints.named) {
    fail(ErrorKind::Usage,
         "in '{}', key points, masks or an angle seem to follow each box's scores, and those "
         "cannot be scored; to score the boxes alone, as upright ones, give <<head {}>>",
         output_names_[setup_.head.outputs.front()], head_name(setup_.head.kind));
  }
  if (setup_.head.nms_overlap && setup_.options.nms_overlap) {
    setup_.head.nms_overlap = setup_.options.nms_overlap;
  }
  input_frame_ = input_pictures(first.inputs).value_or(PictureBatch()).size;
}

void AccuracyScorer::list_pictures(const OpenedSamples& samples, Candidate& reference) {
  const Sample first = samples.load(0);
  // A classifier may also give one answer for a whole batch, such as the frames of a video.
  const bool has_batches =
      head() != HeadKind::Classes || is_batched(run_on(reference, 0, first).front(), first.inputs);
  const auto count_pictures = [&](const Tensors& inputs) {
    return head() == HeadKind::Classes ? inputs.front().shape().front()
                                       : input_pictures(inputs).value_or(PictureBatch()).count;
  };
  const std::vector<std::string> paths = sample_paths(samples);
  for (size_t i = 0; i < paths.size(); ++i) {
    const bool is_single = !has_batches || samples.is_image(0);
    const int64_t count =
        batch_sizes_.emplace_back(is_single ? 1 : count_pictures(samples.load(i).inputs));
    for (int64_t place = 0; place < count; ++place) {
      setup_.pictures.push_back(picture_in_batch(paths[i], place, count));
    }
  }
}

void AccuracyScorer::read_truth() {
  const ScoringOptions& options = setup_.options;
  const std::vector<std::string>& pictures = setup_.pictures;
  GroundTruth& truth = setup_.truth;
  if (!options.classes.empty()) {
    setup_.classes = read_class_names(options.classes, setup_.notes);
  }
  if (head() == HeadKind::Segmentation) {
    truth.source = options.labels;
  } else if (!options.labels.empty()) {
    truth = read_labels(options.labels, pictures, setup_.classes, setup_.notes);
  } else if (!options.label_values.empty()) {
    truth = given_labels(options.label_values, pictures.size(), setup_.classes);
  } else if (head() == HeadKind::Classes && !options.input.empty()) {
    truth = labels_in_input(options.input, pictures, setup_.classes, setup_.notes)
                .value_or(GroundTruth());
  }
  if (!setup_.has_labels() && options.needs_labels) {
    fail(ErrorKind::Usage, "the data has no label for each picture; add <<labels FILE>>");
  }
  if (!setup_.has_labels() &&
      (options.numbering || options.label_offset || !options.classes.empty())) {
    fail(ErrorKind::Usage,
         "<<numbering>>, <<label-offset>> and <<classes>> need labels; add <<labels FILE>>");
  }
  truth.has_boxes = is_detector(head());
  truth.samples.resize(pictures.size());
}

std::string AccuracyScorer::describe_outputs() const {
  std::vector<std::string> names;
  for (const size_t position : setup_.head.outputs) {
    names.push_back("'" + output_names_[position] + "'");
  }
  return (names.size() == 1 ? "output " : "outputs ") + listed(names);
}

/// Asks for the outputs that the head reads, in the reference's positions.
void AccuracyScorer::prepare(Candidate& candidate) const {
  const Graph& graph = candidate.graph();
  const std::vector<size_t> places =
      find_counterparts(output_names_, value_names(graph, graph.outputs()));
  std::vector<ValueId> values(output_names_.size(), kNone);
  for (const size_t position : setup_.head.outputs) {
    const bool is_only_output = setup_.head.outputs.size() == 1 && graph.outputs().size() == 1;
    if (places[position] == kNone && !is_only_output) {
      fail(ErrorKind::Usage,
           "the reference has an output '{}', which the model lacks; name the tensors to score "
           "with <<output>>",
           output_names_[position]);
    }
    values[position] = graph.outputs()[is_only_output ? 0 : places[position]];
  }
  if (const std::optional<RuntimeFailure> failure = candidate.prepare(values)) {
    fail(ErrorKind::Unsupported,
         "there is nothing to score, since the runtime {}; <<plumb check>> with the same <<on>> "
         "finds the cause{}{}",
         failure->what, failure->message.empty() ? "" : ". It said: ", failure->message);
  }
}

ModelAnswers AccuracyScorer::read_answers(Candidate& candidate, bool is_reference) {
  ModelAnswers answers;
  std::vector<std::string> non_finite;
  size_t first_picture = 0;
  for (size_t i = 0; i < batch_sizes_.size(); ++i) {
    workspace_.report("scoring", i, batch_sizes_.size());
    const Sample sample = workspace_.samples().load(i);
    const Tensors outputs = run_on(candidate, i, sample);
    within(fmt::format("{} on {}", describe_outputs(), sample.origin), [&] {
      task_->read({sample.inputs, outputs, first_picture, batch_sizes_[i], is_reference}, answers);
    });
    first_picture += static_cast<size_t>(batch_sizes_[i]);
    const std::vector<size_t>& read = setup_.head.outputs;
    if (std::any_of(read.begin(), read.end(),
                    [&](size_t position) { return holds_non_finite(outputs[position]); })) {
      non_finite.push_back(sample.origin);
    }
  }
  if (!non_finite.empty()) {
    setup_.notes.add(
        fmt::format("{} gave NaN or infinity on {}, first {}; <<plumb check>> finds the cause",
                    is_reference ? "the reference" : "the engine",
                    counted(std::ssize(non_finite), "sample"), non_finite.front()));
  }
  return answers;
}

ModelAnswers AccuracyScorer::score(Candidate& given) {
  RealCandidate candidate(given);
  prepare(candidate);
  ModelAnswers answers = read_answers(candidate, /*is_reference=*/false);
  answers.marks = task_->mark(answers);
  return answers;
}

std::string AccuracyScorer::name_of_label(int64_t label) const {
  const auto found = setup_.truth.categories.find(label);
  return found == setup_.truth.categories.end() || found->second.empty() ? std::to_string(label)
                                                                         : found->second;
}

std::optional<std::string> AccuracyScorer::poor_reference() const {
  if (!setup_.has_labels() ||
      !(reference_metrics().front().value < task_->chance() + kSuspectHeadline)) {
    return std::nullopt;
  }
  return fmt::format(
      "even the reference does little or no better than chance; check <<mean>>, <<scale>>, "
      "<<channel-order>>, <<resize>>{} and <<label-offset>>",
      is_detector(head()) ? ", <<head>>" : "");
}

void AccuracyScorer::add_notes() {
  if (output_names_.size() > setup_.head.outputs.size() && head() != HeadKind::Tokens) {
    setup_.notes.add(fmt::format("only {} {} scored; <<output>> chooses others", describe_outputs(),
                                 setup_.head.outputs.size() == 1 ? "was" : "were"));
  }
  if (const std::optional<std::string> problem = poor_reference()) {
    setup_.notes.add(*problem);
  }
  if (options().min_score != ScoringOptions().min_score && !is_detector(head())) {
    setup_.notes.add(fmt::format("<<min-score>> had no effect, since the head '{}' has no boxes",
                                 head_name(head())));
  }
  if (options().nms_overlap && !setup_.head.nms_overlap) {
    setup_.notes.add(fmt::format(
        "<<nms-iou>> had no effect, since the head '{}' needs no suppression", head_name(head())));
  }
}

std::optional<double> AccuracyScorer::held_out_difference(const MarkSheet& marks) const {
  if (batch_sizes_.size() < kSamplesToHoldOutOfCalibration) {
    return std::nullopt;
  }
  std::vector<int> draws;
  for (size_t i = 0; i < batch_sizes_.size(); ++i) {
    draws.insert(draws.end(), static_cast<size_t>(batch_sizes_[i]), is_held_out(i) ? 1 : 0);
  }
  const double difference = marks.headline(draws) - reference_.marks->headline(draws);
  return std::isnan(difference) ? std::nullopt : std::optional(difference);
}

double AccuracyScorer::drop_of(Graph engine) {
  if (!better_numbering().empty()) {
    fail(
        ErrorKind::Usage,
        "<<max-drop>> would mean nothing, since the classes seem to be numbered otherwise: the "
        "labels fit far better with {}. Add that if it is how they are meant, or use <<no-labels>>",
        better_numbering());
  }
  if (const std::optional<std::string> problem = poor_reference()) {
    fail(ErrorKind::Usage, "<<max-drop>> would mean nothing, since {}, or use <<no-labels>>",
         *problem);
  }
  EngineCandidate candidate(std::move(engine), workspace_, {.engine = {.backend = backend_}});
  const std::unique_ptr<MarkSheet> marks = score(candidate).marks;
  const std::vector<int> once(picture_count(), 1);
  const double difference = marks->headline(once) - reference_.marks->headline(once);
  const auto [least, most] =
      std::minmax({difference, held_out_difference(*marks).value_or(difference)});
  const AccuracyMetric headline = reference_metrics().front();
  return headline.is_share ? -100 * least : 100 * most / headline.value;
}

AccuracyChange AccuracyScorer::compare(Graph engine) {
  EngineCandidate candidate(std::move(engine), workspace_, {.engine = {.backend = backend_}});
  return compare(candidate);
}

AccuracyChange AccuracyScorer::compare(Candidate& candidate) {
  const ModelAnswers answers = score(candidate);
  std::vector<ChangedSample> changes;
  for (size_t i = 0; i < picture_count(); ++i) {
    if (std::optional<ChangedSample> change = task_->change(i, reference_, answers)) {
      change->path = setup_.pictures[i];
      changes.push_back(std::move(*change));
    }
  }
  std::stable_sort(
      changes.begin(), changes.end(),
      [](const ChangedSample& a, const ChangedSample& b) { return a.weight > b.weight; });
  const size_t changed_count = changes.size();
  changes.resize(std::min(changed_count, kMostChanged));
  return {.metrics = answers.marks->metrics(),
          .interval = bootstrap_difference(*reference_.marks, *answers.marks),
          .held_out_difference = held_out_difference(*answers.marks),
          .changed_count = changed_count,
          .changed_most = std::move(changes)};
}

}  // namespace plumb
