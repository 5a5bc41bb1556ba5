#include "diagnose/floats/explain.h"

#include <fmt/core.h>

#include <cmath>

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/repeats.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Names are shortened only if that spares this many characters.
constexpr size_t kShortestElidedScope = 10;

/// The parts of a finding that are told in the same way for every cause.
class FaultDescription {
 public:
  explicit FaultDescription(const BlamedTensor& tensor)
      : tensor_(tensor), model_(tensor.model), blame_(tensor.blame), reference_(tensor.reference) {}

  /// Describes how the error propagates. `faulty` holds the ranges of a run with only this fault.
  std::string route(const RangeStatistics& faulty) const {
    LayerSet everything;
    for (size_t id = 0; id < model_.layers().size(); ++id) {
      everything.insert(id);
    }
    const size_t origin = blame_.site.layer;
    const LayerSet reached = united(model_.descendants_of(origin, everything), {origin});
    const bool is_infinite =
        blame_.cause == Cause::Overflow || blame_.cause == Cause::ConstantRange;
    LayerSet carriers = {origin};  // the layers that the first infinity gets to
    size_t hider = kNone;
    for (const size_t id : reached) {
      const Flaws in = new_flaws(id, /*of_outputs=*/false, faulty);
      const Flaws out = new_flaws(id, /*of_outputs=*/true, faulty);
      if (out.nan && hider != kNone && !carriers.contains(id)) {
        return fmt::format(
            "The infinity turns into finite but wrong values {}, which lead to NaN {}. ",
            place(hider), place(id));
      }
      if (out.nan) {
        return fmt::format("{} NaN {}. ", is_infinite ? "The infinity becomes" : "That leads to",
                           place(id));
      }
      if (out.infinity && !is_infinite) {
        return fmt::format("That leads to an infinity {}. ", place(id));
      }
      if (out.infinity && carriers.contains(id)) {
        carriers = united(std::move(carriers), model_.followers_of(id));
      }
      if (in.infinity && !out.infinity && hider == kNone) {
        hider = id;
      }
    }
    if (hider != kNone) {
      return fmt::format("The infinity turns into finite but wrong values {}. ", place(hider));
    }
    return is_infinite ? "" : "Nothing becomes NaN or infinite. ";
  }

  std::string proof() const {
    if (blame_.evidence != Evidence::Damage) {
      return "";
    }
    std::string_view damage = "overflow";
    if (blame_.cause == Cause::Underflow || blame_.cause == Cause::PrecisionLoss) {
      damage = blame_.cause == Cause::Underflow ? "underflow" : "rounding";
    }
    if (blame_.damaged_db == kBrokenDb) {
      return fmt::format("; putting back only this {} breaks them again", damage);
    }
    return fmt::format("; putting back only this {} takes them to {}", damage,
                       describe_db(blame_.damaged_db));
  }

 private:
  struct Flaws {
    bool nan = false;
    bool infinity = false;
  };

  Flaws new_flaws(size_t layer, bool of_outputs, const RangeStatistics& faulty) const {
    Flaws flaws;
    for (const Site& site : model_.sites_of(layer)) {
      const Range& wanted = reference_[model_.value_at(site)].range;
      const Range& found = faulty[model_.value_at(site)].range;
      if (site.is_output == of_outputs) {
        flaws.nan = flaws.nan || found.nans() > wanted.nans();
        flaws.infinity = flaws.infinity || found.infinities() > wanted.infinities();
      }
    }
    return flaws;
  }

  std::string place(size_t layer) const {
    return layer == blame_.site.layer ? "right here" : "at " + tensor_.name_of_layer(layer);
  }

  const BlamedTensor& tensor_;
  const MixedModel& model_;
  const Blame& blame_;
  const RangeStatistics& reference_;
};

std::string describe_untried(const Fault& fault) {
  return fault.untried_copies == 0
             ? ""
             : fmt::format(
                   " Other copies of the block ({}) look the same in their operators and "
                   "ranges, and were not tried one by one.",
                   with_commas(static_cast<int64_t>(fault.untried_copies)));
}

std::string describe_outcome(const Verdict& verdict, const std::string& origin) {
  return fmt::format("On {}, {}.", origin, describe_failure(verdict));
}

}  // namespace

std::string shortened(const std::string& name, const std::string& beside) {
  const auto differs = std::mismatch(name.begin(), name.end(), beside.begin(), beside.end()).first;
  const size_t slash = std::string(name.begin(), differs).rfind('/');
  return slash == std::string::npos || slash < kShortestElidedScope ? name
                                                                    : "..." + name.substr(slash);
}

std::vector<std::string> shortened(std::vector<std::string> names, const std::string& beside) {
  for (std::string& name : names) {
    name = shortened(name, beside);
  }
  return names;
}

std::string describe_layers(const MixedModel& model, const LayerSet& layers,
                            const std::string& beside) {
  const std::vector<std::string> names = shortened(model.names_of(layers), beside);
  if (names.size() <= 3) {
    return listed(names);
  }
  const bool is_connected = model.regions_of(layers).size() == 1;
  return fmt::format(fmt::runtime(is_connected ? "{} to {}" : "nodes between {} and {}"),
                     names.front(), names.back());
}

const std::string& source_name(const Node& node) {
  return node.sources.empty() ? node.name : node.sources.front();
}

std::string describe_result(const MixedModel& model, size_t layer, const RangeStatistics& ranges) {
  const Layer& at = model.layer(layer);
  const Value& result = at.graph->value(at.node->outputs.front());
  std::string text = at.node->op->type();
  if (at.node->sources.size() > 1) {
    text += fmt::format(" with {}", listed(std::span(at.node->sources).subspan(1)));
  }
  return is_lowerable(result.dtype) ? fmt::format("{}, {}", text, to_string(ranges[result].shape))
                                    : text;
}

std::vector<Finding> explain_faults(const MixedModel& model, Comparator& comparator,
                                    const WideSet& wide, const std::vector<Fault>& faults,
                                    SampleRanges& ranges) {
  const std::vector<Fault> distinct = merge_repeats(model, faults, ranges);
  std::vector<Finding> findings;
  for (const Fault& fault : distinct) {
    RangeStatistics faulty;
    const Verdict verdict = comparator.compare(model.lowered(without(wide.layers, fault.layers)),
                                               {fault.alone.sample}, &faulty);
    const std::string& origin = verdict.origins.at(fault.alone.sample);
    const RangeStatistics& reference = ranges.of(fault.alone.sample);
    for (const Blame& blame : fault.blames) {
      const BlamedTensor tensor{model, fault, blame, reference};
      const FaultDescription description(tensor);
      const std::string& node = model.layer(blame.site.layer).node->name;
      const std::string cure =
          fmt::format("with {} ({} of {}) in float32{}, the outputs are {}{}",
                      describe_layers(model, fault.layers, node), fault.layers.size(),
                      counted(std::ssize(model.layers()), "node"),
                      fault.layers != wide.layers ? " and the other findings repaired" : "",
                      wide.db >= kExactDb ? "" : "at ", describe_db(wide.db));
      const std::string_view device =
          model.plan().arithmetic == DType::Float16 ? " with half arithmetic" : "";
      // A NonMaxSuppression is in no region, since it is widened along with its boxes.
      const std::vector<std::string> kept =
          model.names_of(united(fault.layers, {blame.site.layer}));
      findings.push_back({
          .cause = blame.cause,
          .node = source_name(*model.layer(blame.site.layer).node),
          .detail = describe_result(model, blame.site.layer, reference),
          .message = fmt::format(
              "{}\n{}{}\nConfirmed: {}{}.{}",
              blame.evidence == Evidence::Account ? blame.account
                                                  : rule_of(blame.cause).describe(tensor),
              description.route(faulty), describe_outcome(verdict, origin + std::string(device)),
              cure, description.proof(), describe_untried(fault)),
          .remedy = !blame.remedy.empty()
                        ? blame.remedy
                        : fmt::format(
                              "Keep {} in float32, or let <<plumb fix>> look for a cheaper repair.",
                              listed(kept, 4)),
          .sample = origin,
          .nodes = kept,
      });
    }
  }
  return findings;
}

}  // namespace plumb
