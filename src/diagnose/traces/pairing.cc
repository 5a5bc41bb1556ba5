#include "diagnose/traces/pairing.h"

#include <fmt/core.h>

#include "candidates/counterparts.h"
#include "data/open_samples.h"
#include "data/paths.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

std::vector<std::string> sample_names(const Samples& samples) {
  const auto* opened = dynamic_cast<const OpenedSamples*>(&samples);
  std::vector<std::string> names(samples.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    names[i] = opened != nullptr ? opened->name(i) : samples.load(i).name;
  }
  return names;
}

std::vector<SamplePair> pair_by_name(const std::vector<DumpedSample>& runs,
                                     const std::vector<std::string>& names) {
  const std::vector<size_t> samples = match_names(item_names(runs), names);
  std::vector<SamplePair> pairs;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (samples[i] != kNone) {
      pairs.push_back({samples[i], runs[i]});
    }
  }
  return pairs;
}

/// Takes each file as a run of its own. Empty unless every file is named after a sample.
std::vector<SamplePair> split_by_sample(const DumpedSample& folder,
                                        const std::vector<std::string>& names) {
  std::vector<DumpedSample> runs;
  for (const DumpedTensor& tensor : folder.load()) {
    runs.push_back({stem_of(tensor.path), [tensor] { return DumpedTensors{tensor}; }});
  }
  std::vector<SamplePair> pairs = pair_by_name(runs, names);
  return pairs.size() == runs.size() ? pairs : std::vector<SamplePair>();
}

}  // namespace

std::vector<SamplePair> pair_samples(const Samples& samples, const Dump& dump,
                                     std::vector<std::string>& notes) {
  const std::vector<std::string> names = sample_names(samples);
  std::vector<SamplePair> pairs = pair_by_name(dump.samples, names);
  if (pairs.empty() && dump.samples.size() == 1 && samples.size() > 1) {
    pairs = split_by_sample(dump.samples.front(), names);
  }
  const bool is_by_name = !pairs.empty();
  for (size_t i = 0; !is_by_name && i < std::min(samples.size(), dump.samples.size()); ++i) {
    pairs.push_back({i, dump.samples[i]});
  }
  if (pairs.size() < std::max(samples.size(), dump.samples.size())) {
    notes.push_back(fmt::format("of {} and {}, {} could be paired {}; the rest are unchecked",
                                counted(static_cast<int64_t>(samples.size()), "sample"),
                                counted(std::ssize(dump.samples), "recorded run"), pairs.size(),
                                is_by_name ? "by name" : "in order"));
  }
  return pairs;
}

}  // namespace plumb::traces
