#pragma once

#include "diagnose/integers/planned.h"

namespace plumb {

/// Of each of a plan's layers, on the first sample.
std::vector<double> layer_macs(const IntegerPlan& plan, Workspace& workspace);

/// Whether a layer's weights or input have more bits than the scheme gives.
bool is_wide(const IntegerPlan& plan, size_t layer);

struct WidenedQuantizer {
  Effect effect;
  int bits = kMostBits;
};

struct Widening {
  IntegerPlan plan;
  std::vector<WidenedQuantizer> quantizers;
  double db = 0;
};

/// Chooses the roundings to widen: those that remove the most error for the MACs that they take out
/// of the narrow format.
class Widener {
 public:
  Widener(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
          std::vector<double> macs, bool allows_float);

  /// In 16 bits if that is enough, and else the worst in float. Nothing, if neither reaches the
  /// goal.
  std::optional<Widening> widen(double goal_db) const;

 private:
  using Chosen = std::vector<const Effect*>;

  std::optional<Widening> widen_to(int bits, double goal_db) const;
  IntegerPlan widened(IntegerPlan plan, std::span<const Effect* const> chosen, int bits) const;
  IntegerPlan mixed(std::span<const Effect* const> chosen, size_t floats) const;
  size_t count_floats(Chosen& chosen, double goal_db) const;
  Widening measured(const Chosen& chosen, size_t floats) const;
  double cost_of(const IntegerPlan& plan) const;
  Chosen by_worth(int bits) const;

  const PlannedQuantizers& quantizers_;
  const Sensitivity& sensitivity_;
  std::vector<double> macs_;
  bool allows_float_;
};

}  // namespace plumb
