#include "buffers/scale_wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace plumb::buffers {
namespace {

constexpr size_t kMostShown = 6;

using Numbers = std::vector<double>;

const Numbers kImageNetMean = {0.485, 0.456, 0.406};
const Numbers kImageNetDeviation = {0.229, 0.224, 0.225};

/// One number if they are all the same, and otherwise a list.
std::string spell(const Numbers& numbers) {
  std::vector<std::string> words;
  for (const double number : numbers) {
    words.push_back(fmt::format("{:.6g}", number + 0.0));
  }
  if (std::count(words.begin(), words.end(), words.front()) == std::ssize(words)) {
    return words.front();
  }
  if (words.size() > kMostShown) {
    words.resize(kMostShown);
    words.emplace_back("...");
  }
  return "[" + join(words, ", ") + "]";
}

/// to = (from - means) / deviations.
struct Normalization {
  Numbers means;
  Numbers deviations;

  bool shifts() const { return spell(means) != "0"; }
  bool divides() const { return spell(deviations) != "1"; }

  /// Lower for the form that a programmer more likely wrote: fewer digits, and a divisor above 1.
  size_t awkwardness() const {
    const std::string text = spell(means) + spell(deviations);
    const size_t digits =
        text.size() - static_cast<size_t>(std::count(text.begin(), text.end(), '0'));
    return 2 * digits + (std::abs(deviations.front()) < 1 ? 1 : 0);
  }

  std::string applied_to(const std::string& from) const {
    std::string shifted = from;
    if (const std::string mean = spell(means); shifts()) {
      shifted += mean.starts_with('-') ? " + " + mean.substr(1) : " - " + mean;
    }
    if (!divides()) {
      return shifted;
    }
    return fmt::format("{} / {}", shifts() ? "(" + shifted + ")" : shifted, spell(deviations));
  }

  std::string undone_on(const std::string& to) const {
    std::string text = divides() ? fmt::format("{} * {}", to, spell(deviations)) : to;
    if (const std::string mean = spell(means); shifts()) {
      text += mean.starts_with('-') ? " - " + mean.substr(1) : " + " + mean;
    }
    return text;
  }

  bool is_imagenet() const {
    const auto matches = [](const Numbers& found, const Numbers& known, double factor) {
      return std::equal(found.begin(), found.end(), known.begin(), known.end(),
                        [&](double a, double b) { return std::abs(a / (b * factor) - 1) < 0.01; });
    };
    return (matches(means, kImageNetMean, 1) && matches(deviations, kImageNetDeviation, 1)) ||
           (matches(means, kImageNetMean, 255) && matches(deviations, kImageNetDeviation, 255));
  }
};

std::string remark_on(const Normalization& form, const Scaling& scaling) {
  if (form.is_imagenet()) {
    return " These are ImageNet's means and standard deviations.";
  }
  if (scaling.lines.size() > 1) {
    return " The lists have a number for each channel.";
  }
  const Line& line = scaling.lines.front();
  if (line.offset == 0 && spell(form.deviations) == "255") {
    return " One has pixels from 0 to 255, and the other from 0 to 1.";
  }
  const double bits = std::log2(line.gain);
  if (line.offset == 0 && scaling.slack.step > 0 && bits == std::floor(bits) && bits > 1) {
    return fmt::format(" That is fixed point, with {} bits after the point.", bits);
  }
  return "";
}

}  // namespace

Finding describe_scale(const Scaling& scaling, const Parties& parties) {
  Normalization missing;  // takes ACTUAL to EXPECTED
  Normalization extra;    // took EXPECTED to ACTUAL
  for (const Line& line : scaling.lines) {
    missing.means.push_back(line.offset);
    missing.deviations.push_back(line.gain);
    extra.means.push_back(-line.offset / line.gain);
    extra.deviations.push_back(1 / line.gain);
  }
  const bool is_extra = !missing.is_imagenet() && scaling.slack.step == 0 &&
                        (extra.is_imagenet() || extra.awkwardness() < missing.awkwardness());
  const std::string formula =
      is_extra ? extra.applied_to(parties.expected) : missing.undone_on(parties.expected);
  return {.cause = Cause::WrongScale,
          .message = fmt::format("{} is {}.{}", parties.actual, formula,
                                 remark_on(is_extra ? extra : missing, scaling)),
          .remedy = is_extra ? fmt::format("Leave out that step, or undo it: replace each value v "
                                           "by {}.",
                                           extra.undone_on("v"))
                             : fmt::format("Replace each value v by {}, in floating point.",
                                           missing.applied_to("v"))};
}

}  // namespace plumb::buffers
