#include "buffers/swaps.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "buffers/search.h"
#include "graph/graph.h"
#include "support/text.h"

namespace plumb::buffers {
namespace {

/// A tensor is recognized if its error has at most this share of its energy, which is 15 dB and
/// allows for 8 bits, and `kClearGain` times less than it has against the tensor of its own place.
constexpr double kMostErrorShare = 0.03;
constexpr double kClearGain = 10;
/// One that is right to 60 dB is in its place.
constexpr double kLeastErrorShare = 1e-6;
/// Searching for a layout or a scale is slow, so it is tried across only a few tensors.
constexpr size_t kMostSearched = 4;

/// The squared error of a buffer as it is. Infinite if it is above `limit` or the sizes differ.
double squared_error(const Tensor& expected, const DumpedTensor& actual, double limit) {
  const Elements wanted{.buffer = expected, .dtype = expected.dtype()};
  const Elements found = at_face_value(actual, expected.dtype());
  double sum = found.count() == wanted.count() ? 0 : HUGE_VAL;
  for (int64_t i = 0; i < wanted.count() && sum <= limit && std::isfinite(sum); ++i) {
    const double value = found[i];
    const double right = wanted[i];
    const bool is_same = value == right || (std::isnan(value) && std::isnan(right));
    sum += is_same ? 0 : (value - right) * (value - right);
  }
  return sum <= limit ? sum : HUGE_VAL;
}

double finite_energy(const Tensor& tensor) {
  double sum = 0;
  for (const double value : tensor.to_doubles()) {
    sum += std::isfinite(value) ? value * value : 0;
  }
  return sum;
}

class OwnerSearch {
 public:
  explicit OwnerSearch(const std::vector<BoundTensor>& tensors)
      : tensors_(tensors), owners_(tensors.size(), kNone), is_found_(tensors.size()) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      energies_.push_back(finite_energy(tensors[i].expected));
      own_errors_.push_back(squared_error(tensors[i].expected, tensors[i].actual, HUGE_VAL));
      if (own_errors_[i] > kLeastErrorShare * energies_[i]) {
        wrong_.push_back(i);
      }
    }
  }

  std::vector<size_t> run() && {
    for (const size_t place : wrong_) {
      assign(place, closest_owner(place));
    }
    if (wrong_.size() > 1 && wrong_.size() <= kMostSearched) {
      std::erase_if(wrong_, [&](size_t i) { return owners_[i] == kNone && is_converted(i, i); });
      for (const size_t place : wrong_) {
        for (const size_t owner : wrong_) {
          if (owners_[place] == kNone && !is_found_[owner] && owner != place &&
              is_converted(place, owner)) {
            assign(place, owner);
          }
        }
      }
    }
    return std::move(owners_);
  }

 private:
  void assign(size_t place, size_t owner) {
    if (owner != kNone) {
      owners_[place] = owner;
      is_found_[owner] = true;
    }
  }

  size_t closest_owner(size_t place) const {
    size_t closest = kNone;
    double least = own_errors_[place] / kClearGain;
    for (const size_t owner : wrong_) {
      const double limit = std::min(least, kMostErrorShare * energies_[owner]);
      const double error =
          owner == place || is_found_[owner]
              ? HUGE_VAL
              : squared_error(tensors_[owner].expected, tensors_[place].actual, limit);
      if (error < least) {
        closest = owner;
        least = error;
      }
    }
    return closest;
  }

  bool is_converted(size_t place, size_t owner) const {
    return find_explanation(Target(tensors_[owner].expected), tensors_[place].actual,
                            /*allow_padding=*/false)
        .has_value();
  }

  const std::vector<BoundTensor>& tensors_;
  std::vector<double> energies_;
  std::vector<double> own_errors_;
  std::vector<size_t> wrong_;
  std::vector<size_t> owners_;
  std::vector<bool> is_found_;
};

}  // namespace

std::vector<Swap> swaps_in(const std::vector<size_t>& owners) {
  std::vector<Swap> swaps;
  std::vector<bool> is_seen(owners.size());
  for (size_t first = 0; first < owners.size(); ++first) {
    Swap swap;
    size_t place = first;
    for (; place != kNone && !is_seen[place]; place = owners[place]) {
      is_seen[place] = true;
      swap.push_back(place);
    }
    if (place == first && swap.size() > 1) {
      swaps.push_back(std::move(swap));
    }
  }
  return swaps;
}

std::vector<Swap> find_swaps(const std::vector<BoundTensor>& tensors) {
  return tensors.size() < 2 ? std::vector<Swap>() : swaps_in(OwnerSearch(tensors).run());
}

Finding describe_swap(const std::vector<BoundTensor>& tensors, const Swap& swap,
                      std::string_view where) {
  std::vector<std::string> names;
  std::vector<std::string> clauses;
  for (size_t i = 0; i < swap.size(); ++i) {
    names.push_back(tensors[swap[i]].name);
    clauses.push_back(fmt::format("{} holds what belongs in {}", names.back(),
                                  tensors[swap[(i + 1) % swap.size()]].name));
  }
  return {.cause = Cause::Binding,
          .node = names.front(),
          .detail = "with " + listed(std::span(names).subspan(1), 3),
          .message = swap.size() == 2
                         ? fmt::format("In {}, {} and {} are in each other's places.", where,
                                       names[0], names[1])
                         : fmt::format("In {}, {}.", where, listed(clauses, clauses.size())),
          .remedy =
              "Bind each tensor by its name, and not by its position: converters and runtimes "
              "may list inputs and outputs in another order than the model does.",
          .nodes = names,
          .is_repairable = false};
}

}  // namespace plumb::buffers
