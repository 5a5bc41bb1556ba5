#include "diagnose/foreign/search.h"

#include <algorithm>

namespace plumb {
namespace {

/// Growth is quick, since most faults need either two or three nodes or nearly all.
constexpr size_t kGrowth = 4;

/// The least count in (low, high] for which `holds`, given that it holds for `high`.
size_t least_count(size_t low, size_t high, const std::function<bool(size_t)>& holds) {
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

Piece first_steps(const std::vector<NodeId>& steps, size_t count) {
  return {steps.begin(), steps.begin() + static_cast<ptrdiff_t>(count)};
}

}  // namespace

NodeId bisect(const Piece& within, const std::function<bool(const Piece&)>& is_bad) {
  const std::vector<NodeId> steps(within.begin(), within.end());
  return steps[least_count(0, steps.size(),
                           [&](size_t count) { return is_bad(first_steps(steps, count)); }) -
               1];
}

std::optional<Culprit> isolate(const Inquiry& inquiry, NodeId last, const Piece& within,
                               const Symptom& symptom, size_t most_pruned) {
  std::optional<Culprit> best;
  std::set<Piece> cleared;
  const auto shows = [&](const Piece& piece) {
    if (cleared.contains(piece)) {
      return false;
    }
    Trial trial = inquiry.run(piece);
    if (!symptom.shows_in(trial)) {
      cleared.insert(piece);
      return false;
    }
    best = Culprit{last, piece, std::move(trial)};
    return true;
  };

  // A fault may also need a branch that runs beside it, so the other earlier steps come last.
  std::vector<NodeId> order = inquiry.steps().ancestors_of(last, within);
  const Piece ancestors(order.begin(), order.end());
  std::copy_if(std::make_reverse_iterator(within.lower_bound(last)), within.rend(),
               std::back_inserter(order), [&](NodeId step) { return !ancestors.contains(step); });

  const size_t with_producers = 1 + inquiry.steps().producers_of(last, within).size();
  size_t too_few = 0;
  size_t count = 1;
  while (!shows(first_steps(order, count))) {
    if (count == order.size()) {
      return std::nullopt;
    }
    too_few = count;
    count = std::min(order.size(), count < with_producers ? with_producers : kGrowth * count);
  }
  if (count > with_producers) {
    count = least_count(too_few, count, [&](size_t n) { return shows(first_steps(order, n)); });
  }
  for (size_t i = count <= most_pruned ? count - 1 : 0; i > 0; --i) {
    Piece smaller = best->piece;
    smaller.erase(order[i]);
    shows(smaller);
  }
  return best;
}

}  // namespace plumb
