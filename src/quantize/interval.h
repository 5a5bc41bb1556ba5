#pragma once

namespace plumb {

/// The real values that a tensor's integers should span. It always holds zero.
struct Interval {
  float low = 0;
  float high = 0;
};

}  // namespace plumb
