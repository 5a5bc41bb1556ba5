#include "diagnose/floats/ordinary_rounding.h"

#include <algorithm>
#include <map>

#include "compare/layers.h"

namespace plumb {
namespace {

/// Harm is mild if it leaves the outputs within this much of the goal.
constexpr double kMildDb = 3;
/// A result that has lost no more than this many of the format's bits is as exact as can be
/// expected.
constexpr int kOrdinaryLostBits = 3;

/// A healthy model has some results, such as small differences, that are less exact than the rest.
constexpr double kMostInexactShare = 0.1;

double ordinary_db(DType format) {
  return kDbPerBit * (format_of(format).precision_bits - kOrdinaryLostBits);
}

}  // namespace

double mild_db(DType format, double goal_db) {
  return std::min(goal_db - kMildDb, ordinary_db(format));
}

std::map<std::string, double> RoundingSurvey::measure() const {
  Workspace& workspace = comparator_.workspace();
  LayerMeter meter(model_, workspace.build(model_.widened(), /*fuse=*/false), workspace);
  comparator_.compare(model_.lowered(wide_), {sample_}, &meter);
  std::map<std::string, double> db_by_node;
  for (const LayerRow& row : meter.rows()) {
    if (row.sqnr_db) {
      db_by_node[row.node] = *row.sqnr_db;
    }
  }
  return db_by_node;
}

bool RoundingSurvey::is_ordinary(const LayerSet& layers) {
  if (!db_by_node_) {
    db_by_node_ = measure();
  }
  double measured = 0;
  double inexact = 0;
  for (const std::string& name : model_.names_of(layers)) {
    if (const auto found = db_by_node_->find(name); found != db_by_node_->end()) {
      if (found->second < default_pass_mark(model_.format())) {
        return false;
      }
      ++measured;
      inexact += found->second < ordinary_db(model_.format()) ? 1 : 0;
    }
  }
  return measured > 0 && inexact <= kMostInexactShare * measured;
}

}  // namespace plumb
