#include "diagnose/integers/suspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plumb {

double Suspect::step() const {
  return params.scale * (is_float8(params.type) ? format_of(params.type).smallest : 1);
}

double Suspect::gross_factor() const {
  return is_float8(params.type)
             ? format_of(params.type).largest / format_of(params.type).smallest_normal
             : kGrossFactor;
}

std::optional<std::string> Suspect::confirm(const QuantizerEdit& edit,
                                            std::string_view change) const {
  return describe_gain(db, experiment(edit), change);
}

std::optional<std::string> Suspect::confirm_finer_steps(double size,
                                                        std::string_view change) const {
  constexpr int kMost = NumberFormat::kMostBits;
  const int needed = quantizer.bits + static_cast<int>(std::ceil(std::log2(reach() / size)));
  return confirm({.bits = quantizer.bits < kMost ? std::min(needed, kMost) : kMost + 1}, change);
}

std::optional<std::string> describe_gain(double before_db, double db, std::string_view change) {
  if (db < before_db + kConfirmingGainDb) {
    return std::nullopt;
  }
  return fmt::format("{}, {}{}", change, db >= kExactDb ? "they are " : "at ", describe_db(db));
}

std::vector<Suspect::Part> parts_of(const Graph& graph, ValueId id, const RangeStatistics& ranges) {
  const NodeId producer = graph.producer(id);
  std::vector<Suspect::Part> parts;
  if (producer != kNone &&
      (graph.node(producer).op->is("Concat") || graph.node(producer).op->is("Add"))) {
    for (const ValueId input : graph.node(producer).inputs) {
      parts.push_back({graph.value(input).name, ranges[graph.value(input)].range.peak()});
    }
  }
  return parts;
}

}  // namespace plumb
