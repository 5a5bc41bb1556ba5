#include "quantize/saved/calibration_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "candidates/fingerprint.h"
#include "quantize/saved/array_archive.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Raise it when the arrays or the settings change, or the way in which layouts or groups are
/// found.
constexpr uint64_t kCalibrationVersion = 1;

constexpr std::string_view kCalibrateAgain = "calibrate again, with <<save-calibration>>";

std::string describe_weights_only(const Scheme& scheme) {
  return fmt::format("for weights alone, as {}{}",
                     scheme.packs_weights ? "MatMulNBits" : "DequantizeLinear",
                     scheme.max_bytes ? ", in " + readable_size(*scheme.max_bytes) : "");
}

/// Each option that decides a calibration, as a message names it.
std::vector<std::string> settings_of(const Scheme& scheme, std::string_view target) {
  const auto with = [](bool is_given, std::string_view option) {
    return fmt::format("{} <<{}>>", is_given ? "with" : "without", option);
  };
  std::vector<std::string> rules;
  for (const LayerRule& rule : scheme.layers) {
    rules.push_back(fmt::format("{}={}", rule.glob, rule.format.name()));
  }
  // The targets for which weights are made portable set no other limit.
  return {
      fmt::format("for {}", scheme.sums_may_saturate ? "any runtime" : target),
      fmt::format("for weights in {}", scheme.format_with(scheme.weight_bits).name()),
      scheme.is_weights_only
          ? describe_weights_only(scheme)
          : fmt::format("for activations in {}", scheme.format_with(scheme.activation_bits).name()),
      scheme.may_change_calibration
          ? with(false, "calibration")
          : with(true, fmt::format("calibration {}",
                                   kCalibrationNames.at(static_cast<size_t>(scheme.calibration)))),
      with(!scheme.per_channel, "weight-scales per-tensor"),
      with(scheme.block_size > 0,
           scheme.block_size > 0 ? fmt::format("block-size {}", scheme.block_size) : "block-size"),
      with(scheme.symmetric, "activations symmetric"),
      with(scheme.power_of_two, "scales pow2"),
      with(!scheme.tuning, "no-tuning"),
      with(scheme.quantize_all, "quantize-all"),
      with(scheme.quantize_embeddings, "quantize-embeddings"),
      with(scheme.keeps_tensors, "calibration-cache"),
      with(!rules.empty(), "layer-precision") +
          (rules.empty() ? "" : " " + listed(rules, rules.size()))};
}

/// A layer's levels are kept as the bytes that hold them, since NumPy lacks some of their types.
Tensor as_bytes(const Tensor& levels) {
  return Tensor::borrow(DType::UInt8, {static_cast<int64_t>(levels.byte_size())}, levels.data(),
                        levels.owner());
}

class CalibrationWriter {
 public:
  void write(const std::string& path, const SavedCalibration& saved, const Graph& model,
             std::string_view target) {
    const auto& [plan, steps, notes, edits] = saved.quantized;
    archive_.put<uint64_t>("plumb_calibration", {kCalibrationVersion});
    archive_.put<uint64_t>("model", {fingerprint_of(model)});
    archive_.put<uint64_t>(
        "data", {saved.data.sample_count, saved.data.fingerprint, saved.data.holds_out ? 1U : 0U});
    archive_.put_texts("settings", settings_of(plan.scheme, target));
    archive_.put_texts("notes", notes);
    put_steps(steps);
    put_edits(edits);
    for (size_t i = 0; i < plan.tensors.size(); ++i) {
      put_tensor(fmt::format("tensor{}/", i), plan.source->statistics[i], plan.tensors[i]);
    }
    for (size_t i = 0; i < plan.weights.size(); ++i) {
      put_layer(fmt::format("layer{}/", i), plan.weights[i]);
    }
    archive_.write(path);
  }

 private:
  void put_steps(const std::vector<TuningStep>& steps) {
    std::vector<std::string> names;
    for (const TuningStep& step : steps) {
      archive_.put<double>(fmt::format("step{}", names.size()),
                           {step.gain_db, static_cast<double>(step.places),
                            static_cast<double>(step.places_undone)});
      names.push_back(step.name);
    }
    archive_.put_texts("steps", names);
  }

  void put_factors(std::string_view kind, const GroupFactors& factors) {
    for (size_t i = 0; i < factors.size(); ++i) {
      if (!factors[i].empty()) {
        archive_.put(fmt::format("group{}/{}", i, kind), factors[i]);
      }
    }
  }

  void put_edits(const ChannelEdits& edits) {
    for (size_t i = 0; i < edits.inputs.size(); ++i) {
      archive_.put(fmt::format("input{}", i), edits.inputs[i].shape);
    }
    put_factors("factors", edits.factors);
    if (edits.taming) {
      put_factors("writers", edits.taming->writers);
      put_factors("readers", edits.taming->readers);
    }
  }

  void put_tensor(const std::string& prefix, const TensorStatistics& statistics,
                  const TensorChoice& choice) {
    const Range& range = statistics.range;
    archive_.put<double>(prefix + "range", {range.min(), range.max(), range.root_mean_square(),
                                            range.infinities() > 0 ? 1.0 : 0.0,
                                            statistics.peaks.first, statistics.peaks.second});
    archive_.put_texts(prefix + "loudest", {statistics.peaks.origin});
    std::vector<float> bins;
    for (const Histogram::Bin& bin : statistics.histogram.bins()) {
      bins.insert(bins.end(), {bin.inner, static_cast<float>(bin.count)});
    }
    archive_.put(prefix + "histogram", bins);
    archive_.put<float>(prefix + "extent", {choice.extent.low, choice.extent.high});
  }

  void put_layer(const std::string& prefix, const WeightChoice& choice) {
    archive_.put<int64_t>(prefix + "bits", {choice.format.bits});
    if (!choice.bias_error.empty()) {
      archive_.put(prefix + "bias_errors", choice.bias_error);
    }
    if (const CompensatedWeights* weights = choice.compensated.get()) {
      archive_.put(prefix + "reaches", weights->reaches);
      archive_.put(prefix + "scales", weights->scales);
      archive_.put(prefix + "levels", as_bytes(weights->levels));
      if (!weights->mean_errors.empty()) {
        archive_.put(prefix + "mean_errors", weights->mean_errors);
      }
    }
  }

  ArchiveWriter archive_;
};

class CalibrationReader {
 public:
  CalibrationReader(const std::string& path, const Graph& model, const Scheme& scheme)
      : archive_(path, model.limits()), model_(model), scheme_(scheme) {}

  /// What is wrong with using the file here, if anything.
  std::optional<std::string> mismatch(std::string_view target) const {
    if (!archive_.has("plumb_calibration")) {
      return "it is not a calibration that plumb saved; samples are given with <<calibrate>>";
    }
    if (archive_.get<uint64_t>("plumb_calibration", 1).front() != kCalibrationVersion) {
      return fmt::format("another release of plumb saved it; {}", kCalibrateAgain);
    }
    if (archive_.get<uint64_t>("model", 1).front() != fingerprint_of(model_)) {
      return fmt::format(
          "it was made from another model, whose nodes, weights or outputs differ; {}",
          kCalibrateAgain);
    }
    const std::vector<std::string> saved = archive_.texts("settings");
    const std::vector<std::string> asked = settings_of(scheme_, target);
    for (size_t i = 0; i < asked.size(); ++i) {
      if (i >= saved.size() || saved[i] != asked[i]) {
        return fmt::format("it was made {}, and is now wanted {}; give the same options, or {}",
                           i < saved.size() ? saved[i] : "otherwise", asked[i], kCalibrateAgain);
      }
    }
    return std::nullopt;
  }

  SavedCalibration read() const {
    CalibratedGraph source = edited_graph();
    for (size_t i = 0; i < source.layout.tensors.size(); ++i) {
      source.statistics.push_back(statistics(fmt::format("tensor{}/", i)));
    }
    IntegerPlan plan = make_integer_plan(with_weights(std::move(source)), scheme_);
    for (size_t i = 0; i < plan.tensors.size(); ++i) {
      const std::vector<float> ends = finite(fmt::format("tensor{}/extent", i), 2);
      plan.tensors[i].extent = {std::min(ends[0], 0.0F), std::max(ends[1], 0.0F)};
    }
    for (size_t i = 0; i < plan.weights.size(); ++i) {
      read_layer(fmt::format("layer{}/", i), plan, i);
    }
    const std::vector<uint64_t> data = archive_.get<uint64_t>("data", 3);
    return {{std::move(plan), steps(), archive_.texts("notes")}, {data[0], data[1], data[2] != 0}};
  }

 private:
  std::vector<float> finite(const std::string& name, std::optional<size_t> size,
                            bool may_be_zero = true) const {
    std::vector<float> values = archive_.get<float>(name, size);
    if (!std::all_of(values.begin(), values.end(), [&](float x) {
          return std::isnormal(x) || (may_be_zero && std::isfinite(x));
        })) {
      fail(ErrorKind::Malformed, "its array '{}' has a number that is out of range", name);
    }
    return values;
  }

  std::vector<TuningStep> steps() const {
    std::vector<TuningStep> steps;
    for (const std::string& name : archive_.texts("steps")) {
      const Tensor figures = archive_.array(fmt::format("step{}", steps.size()), DType::Float64, 3);
      const std::vector<int64_t> counts = figures.converted(DType::Int64).to_int64s();
      steps.push_back({name, figures.values<double>()[0], counts[2] < counts[1],
                       static_cast<size_t>(counts[1]), static_cast<size_t>(counts[2])});
    }
    return steps;
  }

  GroupFactors factors(std::string_view kind, std::span<const ChannelGroup> groups) const {
    GroupFactors factors;
    for (const ChannelGroup& group : groups) {
      const std::string name = fmt::format("group{}/{}", factors.size(), kind);
      factors.push_back(archive_.has(name)
                            ? finite(name, group.channel_count, /*may_be_zero=*/false)
                            : std::vector<float>());
    }
    return factors;
  }

  CalibratedGraph edited_graph() const {
    Graph graph = prepare_to_quantize(model_, scheme_);
    Layout layout = find_layout(graph, scheme_);
    if (!archive_.has("input0")) {
      return {std::move(graph), std::move(layout)};
    }
    std::vector<Operand> inputs;
    for (const ValueId id : graph.inputs()) {
      const Shape shape = archive_.get<int64_t>(fmt::format("input{}", inputs.size()));
      graph.limits().require_tensor(element_count(shape), "an input");
      inputs.push_back({graph.value(id).dtype, shape});
    }
    const std::vector<ChannelGroup> groups =
        groups_to_tune(ShapeWalk(graph, inputs), layout, scheme_);
    const Graph tamed = with_taming(graph, layout, groups,
                                    {factors("writers", groups), factors("readers", groups)});
    return ChannelScaler(tamed, layout, groups).scale(factors("factors", groups));
  }

  TensorStatistics statistics(const std::string& prefix) const {
    const Tensor saved = archive_.array(prefix + "range", DType::Float64, 6);
    const std::span<const double> range = saved.values<double>();
    const std::vector<float> bins = finite(prefix + "histogram", std::nullopt);
    Histogram::Spreader spreader;
    for (size_t i = 0; i + 1 < bins.size(); i += 2) {
      spreader.add({bins[i], bins[i], bins[i + 1]});
    }
    TensorStatistics statistics{
        .histogram = spreader.finish(),
        .peaks = {range[4], range[5], join(archive_.texts(prefix + "loudest"), "")}};
    const int64_t infinities = range[3] > 0 ? 1 : 0;
    statistics.range.add({.min = static_cast<float>(range[0]),
                          .max = static_cast<float>(range[1]),
                          .sum_of_squares = range[2] * range[2],
                          .infinities = infinities},
                         1 + infinities);
    return statistics;
  }

  void read_layer(const std::string& prefix, IntegerPlan& plan, size_t index) const {
    const WeightedLayer& layer = plan.layout().layers[index];
    const Tensor& weights = weights_of(plan.graph(), layer);
    const auto errors = [&](const std::string& name) {
      const size_t channels = plan.source->weights[index]->peaks().size();
      return layer.bias_node != kNone && archive_.has(name)
                 ? finite(name, bias_count(plan, layer, channels))
                 : std::vector<float>();
    };
    WeightChoice& choice = plan.weights[index];
    // Tuning changes a format only by giving narrow weights 8 bits.
    if (archive_.get<int64_t>(prefix + "bits", 1).front() == 8 && choice.format.bits < 8) {
      plan.set_weights(index, NumberFormat::integer(8));
    }
    choice.bias_error = errors(prefix + "bias_errors");
    if (!archive_.has(prefix + "levels") || choice.format.bits > 8) {
      return;
    }
    const size_t count =
        plan.source->weights[index]->reaches(plan.graph(), layer, plan.weight_rule(index)).size();
    Tensor levels =
        Tensor::uninitialized(weight_params(1, choice.format, scheme_).type, weights.shape());
    const Tensor bytes = archive_.array(prefix + "levels", DType::UInt8, levels.byte_size());
    std::memcpy(levels.mutable_data(), bytes.data(), levels.byte_size());
    const CompensatedWeights compensated{finite(prefix + "reaches", count),
                                         finite(prefix + "scales", count, /*may_be_zero=*/false),
                                         levels, errors(prefix + "mean_errors")};
    choice.compensated = std::make_shared<const CompensatedWeights>(compensated);
  }

  /// A grouped ConvTranspose has more output channels than its weights' axis has.
  static size_t bias_count(const IntegerPlan& plan, const WeightedLayer& layer, size_t channels) {
    const Op& op = *plan.graph().node(layer.node).op;
    return channels *
           static_cast<size_t>(op.is("ConvTranspose") ? op.attribute<int64_t>("group", 1) : 1);
  }

  ArchiveReader archive_;
  const Graph& model_;
  const Scheme& scheme_;
};

}  // namespace

void save_calibration(const std::string& path, const SavedCalibration& calibration,
                      const Graph& model, std::string_view target) {
  CalibrationWriter().write(path, calibration, model, target);
}

SavedCalibration load_calibration(const std::string& path, const Graph& model, const Scheme& scheme,
                                  std::string_view target) {
  const CalibrationReader reader(path, model, scheme);
  return within(path, [&] {
    if (const std::optional<std::string> problem = reader.mismatch(target)) {
      fail(ErrorKind::Usage, "{}", *problem);
    }
    return reader.read();
  });
}

}  // namespace plumb
