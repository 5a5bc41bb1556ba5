#include "diagnose/traces/pairing.h"

#include <fmt/core.h>

#include <map>

#include "data/open_samples.h"
#include "data/paths.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

std::map<std::string, size_t> index_by_name(const Samples& samples) {
  const auto* opened = dynamic_cast<const OpenedSamples*>(&samples);
  std::map<std::string, size_t> indices;
  for (size_t i = 0; i < samples.size(); ++i) {
    indices.emplace(opened != nullptr ? opened->name(i) : samples.load(i).name, i);
  }
  return indices;
}

/// Empty unless every file is named after a sample of its own.
std::vector<SamplePair> split_by_sample(const DumpedSample& folder,
                                        const std::map<std::string, size_t>& indices) {
  std::vector<SamplePair> pairs;
  for (const DumpedTensor& tensor : folder.load()) {
    const auto found = indices.find(stem_of(tensor.path));
    if (found == indices.end() || (!pairs.empty() && pairs.back().sample == found->second)) {
      return {};
    }
    pairs.push_back({found->second, {found->first, [tensor] { return DumpedTensors{tensor}; }}});
  }
  return pairs;
}

}  // namespace

std::vector<SamplePair> pair_samples(const Samples& samples, const Dump& dump,
                                     std::vector<std::string>& notes) {
  const std::map<std::string, size_t> indices = index_by_name(samples);
  std::vector<SamplePair> pairs;
  for (const DumpedSample& dumped : dump.samples) {
    if (const auto found = indices.find(dumped.name); found != indices.end()) {
      pairs.push_back({found->second, dumped});
    }
  }
  if (pairs.empty() && dump.samples.size() == 1 && samples.size() > 1) {
    pairs = split_by_sample(dump.samples.front(), indices);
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
