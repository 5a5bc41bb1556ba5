#include "buffers/arrangement.h"

#include <algorithm>
#include <numeric>

namespace plumb::buffers {
namespace {

using Order = std::array<size_t, kMostAxes>;

constexpr Order kPlainOrder = {0, 1, 2, 3, 4};
constexpr std::array<int64_t, 6> kBlocks = {4, 8, 16, 32, 2, 64};
/// The usual sizes of a header. One that is longer than the last is not found beside a tail.
constexpr std::array<int64_t, 13> kHeaderBytes = {4,  8,  12, 16,  20,  24, 32,
                                                  40, 54, 64, 128, 256, 512};
constexpr int64_t kLongestHeader = 4096;
constexpr int64_t kMostBorders = 300;

Arrangement dense(const Frame& frame, const Order& order, int64_t block = 1) {
  Arrangement arrangement{.order = order, .block = block};
  int64_t stride = block;
  for (size_t level = frame.rank(); level-- > 0;) {
    arrangement.strides[order[level]] = stride;
    stride *= arrangement.extent(frame, order[level]);
  }
  return arrangement;
}

Order with_channel_at(const Frame& frame, size_t level) {
  std::vector<size_t> axes(kPlainOrder.begin(), kPlainOrder.end());
  std::erase(axes, frame.channel);
  axes.insert(axes.begin() + static_cast<ptrdiff_t>(level), frame.channel);
  Order order{};
  std::copy(axes.begin(), axes.end(), order.begin());
  return order;
}

Order channels_first(const Frame& frame) {
  return with_channel_at(frame, frame.letter(0) == 'n' ? 1 : 0);
}

void add_blocked(std::vector<Arrangement>& arrangements, const Frame& frame) {
  for (const int64_t block : kBlocks) {
    if (frame.channel != kNoAxis && frame.columns != kNoAxis &&
        block < frame.sizes[frame.channel]) {
      arrangements.push_back(dense(frame, channels_first(frame), block));
    }
  }
}

/// Padding multiplies the possibilities, so it is only tried on the orders that programs use.
std::vector<Arrangement> usual_arrangements(const Frame& frame) {
  std::vector<Order> orders = {kPlainOrder};
  if (frame.channel != kNoAxis) {
    for (const Order& order : {with_channel_at(frame, frame.rank() - 1), channels_first(frame)}) {
      if (std::count(orders.begin(), orders.end(), order) == 0) {
        orders.push_back(order);
      }
    }
  }
  for (size_t i = 0, count = orders.size(); i < count && frame.rows != kNoAxis; ++i) {
    Order order = orders[i];
    std::iter_swap(std::find(order.begin(), order.end(), frame.rows),
                   std::find(order.begin(), order.end(), frame.columns));
    orders.push_back(order);
  }
  std::vector<Arrangement> arrangements(orders.size());
  std::transform(orders.begin(), orders.end(), arrangements.begin(),
                 [&](const Order& order) { return dense(frame, order); });
  add_blocked(arrangements, frame);
  return arrangements;
}

/// Enumerates padded strides for one axis order, by dividing the buffer's size among the axes from
/// the outermost in.
class PaddingEnumerator {
 public:
  PaddingEnumerator(const Frame& frame, const Arrangement& tight, const VisitArrangement& visit)
      : frame_(frame), tight_(tight), visit_(visit), dealt_(tight) {}

  /// Visits the layouts in which exactly `gaps` axes are padded.
  void deal(int64_t header, int64_t count, int gaps) {
    dealt_.header = header;
    is_simple_ = gaps == 1;
    deal_level(0, count - header, gaps);
  }

  /// Visits the layouts with one padded pitch that need not divide the buffer's size: either the
  /// last row or plane lacks its padding, or the remainder is a header or a tail.
  void deal_unevenly(int64_t count) {
    int64_t outer = 1;
    for (size_t level = 0; level + 1 < frame_.rank(); ++level) {
      outer *= tight_.extent(frame_, tight_.order[level]);
      const int64_t needed = tight_.strides[tight_.order[level]];
      if (outer > 1 && (count - needed) % (outer - 1) == 0) {
        visit_pitch(level, (count - needed) / (outer - 1), 0);
      }
      for (int64_t pitch = count / outer; pitch > needed && pitch > count / outer - 64; --pitch) {
        const int64_t rest = count - pitch * outer;
        if (rest > 0 && rest <= kLongestHeader) {
          visit_pitch(level, pitch, rest);
          visit_pitch(level, pitch, 0);
        }
      }
    }
  }

 private:
  void visit_pitch(size_t level, int64_t pitch, int64_t header) {
    Arrangement pitched = tight_;
    pitched.header = header;
    for (size_t outer = level + 1; outer-- > 0;) {
      pitched.strides[tight_.order[outer]] = pitch;
      pitch *= tight_.extent(frame_, tight_.order[outer]);
    }
    visit_(pitched);
  }

  void deal_level(size_t level, int64_t room, int gaps) {
    if (level == frame_.rank()) {
      if (gaps == 0 && room == tight_.block) {
        visit_borders();
      }
      return;
    }
    const size_t axis = tight_.order[level];
    const int64_t needed = tight_.extent(frame_, axis);
    const int64_t least_stride = tight_.strides[axis];
    const auto go_on = [&](int64_t stride, int64_t spare, int gaps_left) {
      dealt_.strides[axis] = stride;
      spare_[axis] = spare;
      deal_level(level + 1, stride, gaps_left);
    };
    if (room % needed == 0) {
      go_on(room / needed, 0, gaps);
    }
    if (gaps == 1 && room > needed * least_stride) {
      // The last gap may have any size: a pitch in bytes need not be a whole number of pixels.
      go_on(least_stride, room / least_stride - needed, 0);
    }
    const int64_t most = std::min(room / least_stride, std::max(2 * needed, needed + 64));
    for (int64_t extent = needed + 1; gaps > 1 && extent <= most; ++extent) {
      if (room % extent == 0) {
        go_on(room / extent, extent - needed, gaps - 1);
      }
    }
  }

  int64_t spare_along(size_t axis) const { return axis == kNoAxis ? 0 : spare_[axis]; }

  void visit_border(int64_t above, int64_t left) {
    Arrangement bordered = dealt_;
    if (frame_.rows != kNoAxis) {
      bordered.before[frame_.rows] = above;
    }
    if (frame_.columns != kNoAxis) {
      bordered.before[frame_.columns] = left;
    }
    visit_(bordered);
    if (spare_along(frame_.channel) == 1 && bordered.block == 1) {
      bordered.before[frame_.channel] = 1;  // ARGB
      visit_(bordered);
    }
  }

  void visit_borders() {
    const int64_t rows = spare_along(frame_.rows);
    const int64_t columns = spare_along(frame_.columns);
    const bool is_thin = (rows + 1) * (columns + 1) <= kMostBorders && dealt_.header == 0;
    if (is_thin && (is_simple_ || std::max(rows, columns) <= 32)) {
      for (int64_t i = 0; i < (rows + 1) * (columns + 1); ++i) {
        visit_border(i / (columns + 1), i % (columns + 1));
      }
      return;
    }
    visit_border(0, 0);
    if (rows + columns > 0 && dealt_.header == 0) {
      visit_border(rows / 2, columns / 2);
      visit_border((rows + 1) / 2, (columns + 1) / 2);
      visit_border(rows, columns);
      // A border of equal width on all sides, with each row then padded for alignment.
      visit_border(rows / 2, std::min(columns, rows / 2));
    }
  }

  const Frame& frame_;
  const Arrangement& tight_;
  const VisitArrangement& visit_;
  Arrangement dealt_;
  Index spare_{};
  bool is_simple_ = true;
};

int64_t span_of(const Frame& frame, const Arrangement& tight) {
  return tight.strides[tight.order[0]] * tight.extent(frame, tight.order[0]);
}

/// Visits splits of the `spare` elements between a header and a tail.
void visit_headers(Arrangement tight, int64_t spare, const VisitArrangement& visit) {
  for (const int64_t header : {int64_t{0}, spare}) {
    tight.header = header;
    visit(tight);
  }
  for (tight.header = 1; tight.header < spare && tight.header <= kHeaderBytes.back();
       ++tight.header) {
    visit(tight);
  }
}

}  // namespace

Arrangement Arrangement::plain(const Frame& frame) {
  return dense(frame, kPlainOrder);
}

int64_t Arrangement::offset_along(const Frame& frame, size_t axis, int64_t index) const {
  const bool is_channel = axis == frame.channel;
  if (is_channel && !channels.empty()) {
    index = channels[static_cast<size_t>(index)];
  } else if (is_flipped[axis]) {
    index = frame.sizes[axis] - 1 - index;
  }
  index += before[axis];
  return is_channel && block > 1 ? index / block * strides[axis] + index % block
                                 : index * strides[axis];
}

int64_t Arrangement::position_of(const Frame& frame, const Index& index) const {
  int64_t position = header;
  for (size_t axis = 0; axis < frame.rank(); ++axis) {
    position += offset_along(frame, axis, index[axis]);
  }
  return position;
}

int64_t Arrangement::extent(const Frame& frame, size_t axis) const {
  return axis == frame.channel ? (frame.sizes[axis] + block - 1) / block : frame.sizes[axis];
}

bool Arrangement::is_transposed(const Frame& frame) const {
  std::vector<size_t> axes;
  std::copy_if(order.begin(), order.begin() + frame.rank(), std::back_inserter(axes),
               [&](size_t axis) { return frame.sizes[axis] > 1; });
  return block > 1 || !std::is_sorted(axes.begin(), axes.end());
}

bool Arrangement::has_other_channel_order(const Frame& frame) const {
  return !channels.empty() || (frame.channel != kNoAxis && is_flipped[frame.channel]);
}

int Arrangement::flip_count(const Frame& frame) const {
  const auto flips = static_cast<int>(std::count(is_flipped.begin(), is_flipped.end(), true));
  return frame.channel != kNoAxis && is_flipped[frame.channel] ? flips - 1 : flips;
}

bool Arrangement::has_gaps(const Frame& frame) const {
  const Arrangement tight = dense(frame, order, block);
  for (size_t axis = 0; axis < frame.rank(); ++axis) {
    if (before[axis] > 0 || (extent(frame, axis) > 1 && strides[axis] != tight.strides[axis])) {
      return true;
    }
  }
  return header > 0 || span_of(frame, tight) > frame.count;
}

std::vector<Arrangement> dense_arrangements(const Frame& frame) {
  std::vector<Arrangement> arrangements;
  Order order = kPlainOrder;
  do {
    arrangements.push_back(dense(frame, order));
  } while (std::next_permutation(order.begin(), order.begin() + frame.rank()));
  add_blocked(arrangements, frame);
  std::erase_if(arrangements, [&](const Arrangement& each) { return each.has_gaps(frame); });
  return arrangements;
}

void visit_padded(const Frame& frame, int64_t count, int64_t element_bytes,
                  const VisitArrangement& visit) {
  std::vector<Arrangement> usual = usual_arrangements(frame);
  std::erase_if(usual, [&](const Arrangement& tight) { return span_of(frame, tight) > count; });
  for (const Arrangement& tight : usual) {
    PaddingEnumerator(frame, tight, visit).deal(0, count, 1);
    visit_headers(tight, count - span_of(frame, tight), visit);
  }
  for (const Arrangement& tight : usual) {
    PaddingEnumerator dealer(frame, tight, visit);
    dealer.deal_unevenly(count);
    dealer.deal(0, count, 2);
    dealer.deal(0, count, 3);
    for (const int64_t bytes : kHeaderBytes) {
      if (bytes >= element_bytes && count - bytes / element_bytes > span_of(frame, tight)) {
        dealer.deal(bytes / element_bytes, count, 1);
        dealer.deal(bytes / element_bytes, count, 2);
      }
    }
  }
}

void visit_flips(const Frame& frame, Arrangement arrangement, const VisitArrangement& visit) {
  const std::array<size_t, 3> axes = {frame.channel, frame.rows, frame.columns};
  for (unsigned flips = 0; flips < 1U << axes.size(); ++flips) {
    bool is_possible = true;
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool wanted = (flips >> i & 1U) != 0;
      if (axes[i] != kNoAxis && frame.sizes[axes[i]] > 1) {
        arrangement.is_flipped[axes[i]] = wanted;
      } else if (wanted) {
        is_possible = false;
      }
    }
    if (is_possible) {
      visit(arrangement);
    }
  }
}

}  // namespace plumb::buffers
