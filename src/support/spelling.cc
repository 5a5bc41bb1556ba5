#include "support/spelling.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace plumb {
namespace {

constexpr size_t kFarthest = 2;

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> nearest_spelling(const std::string& word,
                                            std::span<const std::string> known) {
  std::optional<std::string> best;
  size_t least = kFarthest + 1;
  for (const std::string& candidate : known) {
    if (word.size() > candidate.size() + kFarthest) {
      continue;
    }
    const size_t distance = edit_distance(word, candidate);
    if (distance < least && 2 * distance < candidate.size() + 1) {
      least = distance;
      best = candidate;
    }
  }
  return best;
}

}  // namespace plumb
