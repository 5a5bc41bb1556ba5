#include "formats/caffe/wiring.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/name_pool.h"
#include "support/error.h"

namespace plumb::caffe {
namespace {

using NameSet = std::set<std::string>;

/// The tensor that holds each blob's latest value.
using Blobs = std::map<std::string, std::string>;

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

NameSet input_names(const Network& network) {
  NameSet names;
  for (const NetworkInput& input : network.inputs) {
    names.insert(input.name);
  }
  return names;
}

void require_wired(const LayerSpec& layer, const Blobs& blobs) {
  for (const std::string& bottom : layer.bottoms) {
    if (!blobs.contains(bottom)) {
      fail(ErrorKind::Malformed,
           "its bottom '{}' is neither an input nor the top of an earlier layer of the TEST phase",
           bottom);
    }
  }
  for (const std::string& top : layer.tops) {
    if (top.empty()) {
      fail(ErrorKind::Malformed, "one of its tops has no name");
    }
    if (blobs.contains(top) && !contains(layer.bottoms, top)) {
      fail(ErrorKind::Malformed,
           "its top '{}' is already written; only an in-place layer may write it again", top);
    }
  }
}

void name_tensors(Network& network) {
  const NameSet inputs = input_names(network);
  NamePool names;
  Blobs blobs;
  std::map<std::string, size_t> writes_left;
  for (const std::string& input : inputs) {
    names.reserve(input);
    blobs[input] = input;
  }
  for (const LayerSpec& layer : network.layers) {
    for (const std::string& top : layer.tops) {
      names.reserve(top);
      ++writes_left[top];
    }
  }
  for (LayerSpec& layer : network.layers) {
    within(describe(layer), [&] { require_wired(layer, blobs); });
    for (std::string& bottom : layer.bottoms) {
      bottom = blobs.at(bottom);
    }
    for (std::string& top : layer.tops) {
      const bool keeps_name = --writes_left[top] == 0 && !inputs.contains(top);
      std::string& tensor = blobs[top];
      tensor = keeps_name ? top : names.claim(top + "@" + layer.name);
      top = tensor;
    }
  }
}

std::vector<std::string> chosen_outputs(const Network& network,
                                        const std::vector<std::string>& wanted) {
  NameSet known = input_names(network);
  NameSet read;
  for (const LayerSpec& layer : network.layers) {
    known.insert(layer.tops.begin(), layer.tops.end());
    read.insert(layer.bottoms.begin(), layer.bottoms.end());
  }
  const auto is_known = [&](const std::string& name) { return known.contains(name); };
  if (!wanted.empty() && std::all_of(wanted.begin(), wanted.end(), is_known)) {
    return wanted;
  }
  std::vector<std::string> outputs;
  for (const LayerSpec& layer : network.layers) {
    std::copy_if(layer.tops.begin(), layer.tops.end(), std::back_inserter(outputs),
                 [&](const std::string& top) { return !read.contains(top); });
  }
  if (outputs.empty()) {
    fail(ErrorKind::Malformed, "none of its layers gives an output in the TEST phase");
  }
  // The caller will report any that it cannot find.
  for (const std::string& name : wanted) {
    if (is_known(name) && !contains(outputs, name)) {
      outputs.push_back(name);
    }
  }
  return outputs;
}

void drop_unneeded(Network& network) {
  NameSet needed(network.outputs.begin(), network.outputs.end());
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  const auto is_useless = [&](const LayerSpec& layer) {
    return std::none_of(layer.tops.begin(), layer.tops.end(), is_needed);
  };
  for (auto layer = network.layers.rbegin(); layer != network.layers.rend(); ++layer) {
    if (!is_useless(*layer)) {
      needed.insert(layer->bottoms.begin(), layer->bottoms.end());
    }
  }
  std::erase_if(network.layers, is_useless);
  std::erase_if(network.inputs, [&](const NetworkInput& input) { return !is_needed(input.name); });
}

}  // namespace

void wire(Network& network, const std::vector<std::string>& wanted) {
  name_tensors(network);
  network.outputs = chosen_outputs(network, wanted);
  drop_unneeded(network);
}

}  // namespace plumb::caffe
