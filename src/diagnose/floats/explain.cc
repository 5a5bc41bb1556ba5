#include "diagnose/floats/explain.h"

#include <fmt/core.h>

#include <cmath>

#include "diagnose/floats/repeats.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Names are shortened only if that spares this many characters.
constexpr size_t kShortestElidedScope = 10;

/// The distance between neighbouring numbers of a format, at `magnitude`.
double spacing_at(double magnitude, DType type) {
  const FloatFormat format = format_of(type);
  return std::ldexp(
      1.0, std::ilogb(std::max(magnitude, format.smallest_normal)) + 1 - format.precision_bits);
}

/// Writes the finding for one blame.
class FaultDescription {
 public:
  FaultDescription(const MixedModel& model, const Fault& fault, const Blame& blame,
                   const RangeStatistics& reference)
      : model_(model),
        fault_(fault),
        blame_(blame),
        reference_(reference),
        value_(model.value_at(blame.site)),
        name_(model.layer(blame.site.layer).node->name),
        range_(reference[value_].range),
        type_(model.layer(blame.site.layer).type) {}

  std::string numbers() const {
    if (blame_.evidence == Evidence::Spread) {
      return fmt::format(
          "No one layer is at fault: the rounding errors of many add up, and those that start here "
          "count the most. {}",
          coarseness());
    }
    if (blame_.evidence == Evidence::Accumulator) {
      return fmt::format("Its running sum, kept in {}, {}; its result reaches {}.", name_of(type_),
                         blame_.cause == Cause::Overflow
                             ? "overflows on the way"
                             : "is too coarse for the terms added to it",
                         readable(range_.extreme()));
    }
    if (blame_.cause == Cause::Underflow) {
      return smallness();
    }
    return blame_.cause == Cause::PrecisionLoss ? coarseness() : largeness();
  }

  /// How the fault travels, from the ranges of a run in which it is the only one.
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
    return layer == blame_.site.layer ? "right here" : "at " + name_of_layer(layer);
  }

  std::string name_of_layer(size_t layer) const {
    return shortened(model_.layer(layer).node->name, name_);
  }

  /// "Its result", "Its constant 'eps'" or "Its input 'x'".
  std::string tensor() const {
    if (blame_.stated) {
      return fmt::format("Its attribute '{}'", blame_.stated->attribute);
    }
    if (blame_.site.is_output) {
      return "Its result";
    }
    return fmt::format("Its {} '{}'", value_.constant ? "constant" : "input",
                       shortened(value_.name, name_));
  }

  bool is_one_number() const { return blame_.stated || value_.constant.size() == 1; }
  std::string_view reaches() const { return is_one_number() ? "is" : "reaches"; }

  /// What a layer whose result is too large had to work with: " from an input of -3 to 14".
  std::string from_inputs() const {
    std::vector<std::string> spans;
    for (const Site& site : model_.sites_of(blame_.site.layer)) {
      const Value& input = model_.value_at(site);
      const Range& range = reference_[input].range;
      const std::string span =
          fmt::format("{} to {}", readable(range.min()), readable(range.max()));
      if (!site.is_output && !input.constant && std::count(spans.begin(), spans.end(), span) == 0) {
        spans.push_back(span);
      }
    }
    if (!blame_.site.is_output || blame_.stated || spans.empty()) {
      return "";
    }
    return fmt::format(" from {} of {}", spans.size() == 1 ? "an input" : "inputs",
                       listed(spans, 3));
  }

  std::string largeness() const {
    return fmt::format("{} {} {}{}; {} ends at {}.{}", tensor(), reaches(),
                       readable(range_.extreme()), from_inputs(), name_of(type_),
                       readable(format_of(type_).largest), likewise());
  }

  std::string smallness() const {
    const FloatFormat format = format_of(type_);
    if (is_one_number()) {
      const float constant =
          blame_.stated ? blame_.stated->value : static_cast<float>(range_.extreme());
      return fmt::format("{} is {}, which {} rounds to {}; its least positive number is {}.{}",
                         tensor(), readable(constant), name_of(type_),
                         readable(round_to(type_, constant)), readable(format.smallest),
                         likewise());
    }
    return fmt::format(
        "{} holds magnitudes from {} to {}; {} loses digits below {}, and rounds to zero below "
        "{}.{}",
        tensor(), readable(range_.smallest()), readable(range_.peak()), name_of(type_),
        readable(format.smallest_normal), readable(format.smallest / 2), likewise());
  }

  std::string coarseness() const {
    const size_t last = *fault_.layers.rbegin();
    const bool is_passed_on = last != blame_.site.layer && blame_.evidence != Evidence::Spread;
    return fmt::format(
        "{} {} {}, where {} moves in steps of {}{}.", tensor(), reaches(),
        readable(range_.extreme()), name_of(type_), readable(spacing_at(range_.peak(), type_)),
        is_passed_on ? ": too coarse for the nodes up to " + name_of_layer(last) : "");
  }

  std::string likewise() const {
    if (blame_.likewise.empty()) {
      return "";
    }
    const std::string stream = fmt::format(", all fed by one stream of {} values",
                                           blame_.cause == Cause::Underflow ? "small" : "large");
    return fmt::format(" The same happens at {}{}.",
                       listed(shortened(model_.names_of(blame_.likewise), name_), 3),
                       blame_.shares_a_stream ? stream : "");
  }

  const MixedModel& model_;
  const Fault& fault_;
  const Blame& blame_;
  const RangeStatistics& reference_;
  const Value& value_;
  const std::string& name_;
  const Range& range_;
  DType type_;
};

std::string describe_outcome(const Verdict& verdict, const std::string& origin) {
  const Measurement& worst = *verdict.worst();
  const Metric& metric = *worst.worst();
  return fmt::format("On {}, {} {} {}.", origin, worst.label(),
                     metric.flaw == Flaw::None ? "falls to" : "has", describe(metric));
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
    const Verdict verdict = comparator.examine(model.lowered(without(wide.layers, fault.layers)),
                                               {fault.alone.sample}, &faulty);
    const std::string origin = comparator.workspace().samples().load(fault.alone.sample).origin;
    const RangeStatistics& reference = ranges.of(fault.alone.sample);
    for (const Blame& blame : fault.blames) {
      const FaultDescription description(model, fault, blame, reference);
      const std::string& node = model.layer(blame.site.layer).node->name;
      const std::string cure =
          fmt::format("with {} ({} of {}) in float32{}, the outputs are {}{}",
                      describe_layers(model, fault.layers, node), fault.layers.size(),
                      counted(std::ssize(model.layers()), "node"),
                      fault.layers != wide.layers ? " and the other findings repaired" : "",
                      wide.db >= kExactDb ? "" : "at ", describe_db(wide.db));
      findings.push_back({
          .cause = blame.cause,
          .node = source_name(*model.layer(blame.site.layer).node),
          .detail = describe_result(model, blame.site.layer, reference),
          .message = fmt::format("{}\n{}{}\nConfirmed: {}{}.", description.numbers(),
                                 description.route(faulty), describe_outcome(verdict, origin), cure,
                                 description.proof()),
          .remedy = fmt::format("Keep {} in float32, or let `plumb fix` look for a cheaper repair.",
                                listed(model.names_of(fault.layers), 4)),
          .sample = origin,
          .nodes = model.names_of(fault.layers),
      });
    }
  }
  return findings;
}

}  // namespace plumb
