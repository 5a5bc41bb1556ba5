#include "buffers/landmarks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace plumb::buffers {
namespace {

constexpr int64_t kSpots = 2048;
constexpr int64_t kFewestSpotsInPlane = 24;
constexpr int64_t kLongestLook = 512;
constexpr size_t kSlopesOfEachKind = 64;
constexpr int64_t kMostMatchedChannels = 2048;
constexpr int64_t kMatchingWork = int64_t{1} << 27;
constexpr double kLikeChannels = 0.9;

/// The median of a random sample, which is the background value if one fills half of the tensor.
float background_of(std::span<const float> values) {
  std::minstd_rand random;
  std::vector<double> some;
  for (int i = 0; i < 255; ++i) {
    if (const float value = values[random() % values.size()]; std::isfinite(value)) {
      some.push_back(value);
    }
  }
  return static_cast<float>(median_of(some));
}

/// Scales to mean 0 and norm 1, so that a dot product is a correlation. All zeros if constant.
std::vector<float> standardized(std::vector<double> values) {
  std::replace_if(
      values.begin(), values.end(), [](double x) { return !std::isfinite(x); }, 0.0);
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) {
    squares += (value - mean) * (value - mean);
  }
  std::vector<float> result(values.size());
  std::transform(values.begin(), values.end(), result.begin(), [&](double value) {
    return squares > 0 ? static_cast<float>((value - mean) / std::sqrt(squares)) : 0.0F;
  });
  return result;
}

float likeness(const std::vector<float>& a, const std::vector<float>& b) {
  return std::abs(std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F));
}

/// Greedily matches each expected channel to the free stored channel that correlates best with it.
/// Strong matches are assigned first.
std::vector<int64_t> assign(const std::vector<std::vector<float>>& channels,
                            const std::vector<std::vector<float>>& places) {
  std::vector<int64_t> chosen(channels.size(), -1);
  std::vector<bool> is_taken(places.size());
  for (const double enough : {kLikeChannels, -1.0}) {
    for (size_t channel = 0; channel < channels.size(); ++channel) {
      double best = enough;
      const bool is_open = chosen[channel] < 0;
      for (size_t i = 0; i < places.size() && is_open; ++i) {
        const size_t place = (channel + i) % places.size();  // ties keep the original order
        const double like = is_taken[place] ? -1 : likeness(channels[channel], places[place]);
        if (like > best + 1e-6) {
          best = like;
          chosen[channel] = static_cast<int64_t>(place);
        }
      }
      if (chosen[channel] >= 0) {
        is_taken[static_cast<size_t>(chosen[channel])] = true;
      }
    }
  }
  return chosen;
}

}  // namespace

double median_of(std::vector<double> values) {
  if (values.empty()) {
    return 0;
  }
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

Landmarks::Landmarks(const Frame& frame, std::span<const float> expected)
    : frame_(frame), expected_(expected) {
  choose_spots();
  choose_slopes();
}

/// Takes one element from each equal segment of each plane. Every second one avoids the background
/// value, which in a sparse tensor would match under any layout.
void Landmarks::choose_spots() {
  const int64_t size = frame_.plane_size();
  const int64_t count =
      std::min(size, std::max(kFewestSpotsInPlane, kSpots / frame_.plane_count()));
  const float background = background_of(expected_);
  std::minstd_rand random;
  for (int64_t plane = 0; plane < frame_.plane_count(); ++plane) {
    std::vector<Spot>& spots = spots_.emplace_back();
    for (int64_t i = 0; i < count; ++i) {
      const int64_t start = i * size / count;
      const int64_t length = (i + 1) * size / count - start;
      const auto first = static_cast<int64_t>(random());
      int64_t position = 0;
      for (int64_t look = 0; look < (i % 2 == 0 ? 1 : std::min(length, kLongestLook)); ++look) {
        position = frame_.position_in(plane, start + (first + look) % length);
        if (expected_[static_cast<size_t>(position)] != background) {
          break;
        }
      }
      if (const float value = expected_[static_cast<size_t>(position)]; std::isfinite(value)) {
        spots.push_back({frame_.index_of(position), value});
      }
    }
  }
}

void Landmarks::choose_slopes() {
  std::array<std::vector<Slope>, 2> kinds;
  const auto add = [&](size_t kind, const Spot& spot, const Index& other) {
    const int64_t position =
        std::inner_product(frame_.strides.begin(), frame_.strides.end(), other.begin(), int64_t{0});
    const double drop = double{spot.value} - expected_[static_cast<size_t>(position)];
    if (std::isfinite(drop) && drop != 0) {
      kinds[kind].push_back(drop > 0 ? Slope{spot.index, other, drop}
                                     : Slope{other, spot.index, -drop});
    }
  };
  std::minstd_rand random;
  for (const std::vector<Spot>& spots : spots_) {
    for (const Spot& spot : spots) {
      size_t axis = random() % frame_.rank();
      if (axis == frame_.channel && frame_.plane_count() > 1) {
        axis = (axis + 1) % frame_.rank();
      }
      Index neighbour = spot.index;
      neighbour[axis] = neighbour[axis] > 0 ? neighbour[axis] - 1 : 1 % frame_.sizes[axis];
      add(0, spot, neighbour);
      add(1, spot, spots[random() % spots.size()].index);
    }
  }
  const size_t count = std::min({kSlopesOfEachKind, kinds[0].size(), kinds[1].size()});
  for (std::vector<Slope>& slopes : kinds) {
    std::stable_sort(slopes.begin(), slopes.end(),
                     [](const Slope& a, const Slope& b) { return a.drop > b.drop; });
  }
  // The pairs that differ most may all lie in one damaged region, so mix in milder ones.
  const size_t room = (std::min(kinds[0].size(), kinds[1].size()) - count) / 4;
  for (size_t i = 0; i < count; ++i) {
    const size_t turn = i % 2 == 0 ? i / 2 : count - 1 - i / 2;
    const size_t rank = turn + room * turn * turn / (count * count);
    slopes_.insert(slopes_.end(), {kinds[0][rank], kinds[1][rank]});
  }
}

double Landmarks::count_votes(const Elements& elements, const Arrangement& arrangement,
                              size_t step) const {
  const int64_t count = elements.count();
  int with = 0;
  int against = 0;
  int level = 0;
  for (size_t i = 0; i < slopes_.size(); i += step) {
    const int64_t high = arrangement.position_of(frame_, slopes_[i].high);
    const int64_t low = arrangement.position_of(frame_, slopes_[i].low);
    if (std::max(high, low) >= count) {
      continue;
    }
    const double drop = elements[high] - elements[low];
    ++(drop > 0 ? with : (drop < 0 ? against : level));
    const int dissent = std::min(with, against);
    if (dissent > 2 + (with + against) / 6 || level > 12 + 4 * (with + against)) {
      return 0;
    }
  }
  return with + against == 0 ? 0 : std::abs(with - against) / (with + against + level / 4.0);
}

double Landmarks::concordance(const Elements& elements, const Arrangement& arrangement) const {
  return count_votes(elements, arrangement, 1);
}

double Landmarks::fine_concordance(const Elements& elements, const Arrangement& arrangement) const {
  return count_votes(elements, arrangement, 2);
}

Planes Landmarks::gather(const Elements& elements, const Arrangement& arrangement) const {
  const int64_t count = elements.count();
  Planes planes(spots_.size());
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    for (const Spot& spot : spots_[plane]) {
      if (const int64_t position = arrangement.position_of(frame_, spot.index); position < count) {
        planes[plane].push_back({spot.value, elements[position]});
      }
    }
  }
  return planes;
}

std::vector<int64_t> Landmarks::match_channels(const Elements& elements,
                                               Arrangement arrangement) const {
  const int64_t count = frame_.plane_count();
  if (count < 3 || count > kMostMatchedChannels || slopes_.empty()) {
    return {};
  }
  arrangement.is_flipped[frame_.channel] = false;
  arrangement.channels.clear();
  // Compare all channels at the same positions: those sampled in the plane with the steepest slope.
  const int64_t liveliest = slopes_.front().high[frame_.channel];
  const std::vector<Spot>& spots = spots_[static_cast<size_t>(liveliest)];
  std::vector<Index> places(spots.size());
  std::transform(spots.begin(), spots.end(), places.begin(), [](const Spot& s) { return s.index; });
  const Arrangement plain = Arrangement::plain(frame_);
  const auto profile = [&](int64_t channel, bool is_expected) {
    std::vector<double> values;
    for (Index index : places) {
      index[frame_.channel] = channel;
      const int64_t at = (is_expected ? plain : arrangement).position_of(frame_, index);
      values.push_back(is_expected ? expected_[static_cast<size_t>(at)]
                                   : (at < elements.count() ? elements[at] : 0));
    }
    return standardized(std::move(values));
  };
  const std::vector<float> wanted = profile(liveliest, true);
  bool is_there = false;
  for (int64_t channel = 0; channel < count && !is_there; ++channel) {
    is_there = likeness(wanted, profile(channel, false)) > kLikeChannels;
  }
  if (!is_there) {
    return {};
  }
  const int64_t more = std::min({frame_.plane_size(), kSpots / 2, kMatchingWork / count / count});
  for (int64_t i = 0; i < more; ++i) {
    places.push_back(frame_.index_of(frame_.position_in(0, i * frame_.plane_size() / more)));
  }
  std::array<std::vector<std::vector<float>>, 2> profiles;
  for (int64_t channel = 0; channel < count; ++channel) {
    profiles[0].push_back(profile(channel, true));
    profiles[1].push_back(profile(channel, false));
  }
  std::vector<int64_t> order = assign(profiles[0], profiles[1]);
  return std::is_sorted(order.begin(), order.end()) ? std::vector<int64_t>() : order;
}

}  // namespace plumb::buffers
