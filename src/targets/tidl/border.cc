#include "targets/tidl/border.h"

#include <fmt/core.h>

#include <algorithm>

#include "quantize/quantizer.h"
#include "support/text.h"
#include "targets/tidl/folding.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/terms.h"

namespace plumb::tidl {
namespace {

/// An SQNR above this is only float32 rounding.
constexpr double kUnchangedDb = 80;

std::string remedy_for(const BorderFold& fold, const Settings& config) {
  if (config.options) {
    return fmt::format("Set {} = 0 in the options.", terms_of(config).fold);
  }
  return fmt::format("Set foldPreBnConv2D = 0 in the import config, or foldPreBnConv2D = 2{}.",
                     fold.reads_input ? " with inDataPadInTIDL = 1" : "");
}

/// An error this far above the SQNR threshold contributes little to a failure.
constexpr double kMinorDb = 6;

/// What one fold does to the outputs when nothing is rounded.
struct BorderError {
  BorderFold fold;
  Score score;
};

/// Worst first.
std::vector<BorderError> measure_borders(const IntegerUnderTest& model, const Settings& config,
                                         const SampleIds& samples) {
  std::vector<BorderError> errors;
  for (const BorderFold& fold : fold_normalizations(model.original(), config).borders) {
    const Graph alone = fold_normalizations(model.original(), config, fold.convolution).graph;
    const Score score = model.comparator().compare(alone, samples).score();
    if (score.db < kUnchangedDb) {
      errors.push_back({fold, score});
    }
  }
  std::stable_sort(errors.begin(), errors.end(),
                   [](const auto& a, const auto& b) { return a.score.db < b.score.db; });
  return errors;
}

Finding explain_border(const BorderError& error, const Settings& config, double rounding_db,
                       const Samples& samples) {
  const BorderFold& fold = error.fold;
  return {.cause = Cause::Padding,
          .node = fold.convolution,
          .detail = fmt::format("Conv, folded by {}", terms_of(config).fold),
          .message = fmt::format(
              "TIDL folds {} into it, and then pads with zeros what is not yet normalized. So the "
              "padding is worth as much as {}, where the model has 0, and the border of its result "
              "is wrong.\nConfirmed: with nothing rounded, this fold alone leaves the outputs at "
              "{}. Rounding alone leaves them at {}.",
              listed(fold.folded), readable(fold.padding), describe_db(error.score.db),
              describe_db(rounding_db)),
          .remedy = remedy_for(fold, config),
          .sample = samples.load(error.score.sample).origin,
          .nodes = {fold.convolution}};
}

std::string note_on(const BorderError& error, const Settings& config) {
  return fmt::format(
      "TIDL folds {} into {}, which changes its border; that alone leaves the outputs at {}. {}",
      listed(error.fold.folded), error.fold.convolution, describe_db(error.score.db),
      remedy_for(error.fold, config));
}

}  // namespace

std::optional<Verdict> explain_borders(const IntegerUnderTest& model,
                                       std::optional<Comparator>& of_rounding,
                                       CheckResult& result) {
  const std::optional<Settings>& config = config_of(model.integer_plan()->scheme);
  const std::vector<BorderError> borders =
      config ? measure_borders(model, *config, result.verdict.samples())
             : std::vector<BorderError>();
  if (borders.empty()) {
    return std::nullopt;
  }
  // Rounding is judged against the folded model, so that it is not blamed for the border.
  Comparator& comparator = of_rounding.emplace(model.workspace(), model.float_graph(),
                                               /*is_trusted=*/true, result.verdict.tolerance);
  Verdict rounding = comparator.compare(model.graph(), result.verdict.samples());
  for (const BorderError& border : borders) {
    // The worst border is to blame, however small, if rounding alone would pass.
    const bool tips_it = &border == &borders.front() && rounding.passes();
    if (result.fails() && (tips_it || border.score.db < result.pass_mark_db() + kMinorDb)) {
      result.findings.push_back(
          explain_border(border, *config, rounding.score().db, model.workspace().samples()));
    } else {
      result.notes.push_back(note_on(border, *config));
    }
  }
  return rounding;
}

void stop_folding(IntegerRepair& repair) {
  Settings config = config_of(repair.plan.scheme).value_or(Settings());
  const std::vector<BorderError> borders =
      measure_borders(repair.model, config, repair.before.samples());
  if (borders.empty() || !repair.matters(borders.front().score.db)) {
    return;
  }
  config.fold = 0;
  repair.plan = quantize(repair.model.original(), with_config(repair.plan.scheme, config),
                         repair.model.calibration())
                    .plan;
  repair.changes.push_back(
      {"config", Cause::Padding, borders.front().fold.convolution,
       fmt::format("Set {} = 0, since the fold's wrong border alone left the outputs at {}.",
                   terms_of(config).fold, describe_db(borders.front().score.db))});
}

}  // namespace plumb::tidl
