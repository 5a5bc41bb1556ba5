#include "diagnose/tidl/border.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb::tidl {
namespace {

/// An error this small is float32's own.
constexpr double kUnchangedDb = 80;

std::string remedy_for(const BorderFold& fold) {
  return fmt::format("Set foldPreBnConv2D = 0 in the import config, or foldPreBnConv2D = 2{}.",
                     fold.reads_input ? " with inDataPadInTIDL = 1" : "");
}

}  // namespace

std::vector<BorderError> measure_borders(const Graph& model, const Scheme& scheme,
                                         Comparator& comparator) {
  if (!scheme.config) {
    return {};
  }
  std::vector<BorderError> errors;
  for (const BorderFold& fold : fold_normalizations(model, *scheme.config).borders) {
    const Graph alone = fold_normalizations(model, *scheme.config, fold.convolution).graph;
    const Score score = comparator.examine(alone, comparator.workspace().all_samples()).score();
    if (score.db < kUnchangedDb) {
      errors.push_back({fold, score});
    }
  }
  std::stable_sort(errors.begin(), errors.end(),
                   [](const auto& a, const auto& b) { return a.score.db < b.score.db; });
  return errors;
}

Finding explain_border(const BorderError& error, double rounding_db, const Samples& samples) {
  const BorderFold& fold = error.fold;
  return {.cause = Cause::Padding,
          .node = fold.convolution,
          .detail = "Conv, folded by foldPreBnConv2D",
          .message = fmt::format(
              "TIDL folds {} into it, and then pads with zeros what is not yet normalized. So the "
              "padding is worth as much as {}, where the model has 0, and the border of its result "
              "is wrong.\nConfirmed: with nothing rounded, this fold alone leaves the outputs at "
              "{}. Rounding alone leaves them at {}.",
              listed(fold.folded), readable(fold.padding), describe_db(error.score.db),
              describe_db(rounding_db)),
          .remedy = remedy_for(fold),
          .sample = samples.load(error.score.sample).origin,
          .nodes = {fold.convolution}};
}

std::string note_on(const BorderError& error) {
  return fmt::format(
      "TIDL folds {} into {}, which changes its border; that alone leaves the outputs at {}. {}",
      listed(error.fold.folded), error.fold.convolution, describe_db(error.score.db),
      remedy_for(error.fold));
}

}  // namespace plumb::tidl
