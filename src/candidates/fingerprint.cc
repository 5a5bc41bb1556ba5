#include "candidates/fingerprint.h"

#include <fmt/core.h>

#include "formats/engine_file/engine_file.h"
#include "graph/spelling.h"

namespace plumb {
namespace {

uint64_t hash_of_text(const std::string& text) {
  return hash_of(std::as_bytes(std::span(text)));
}

std::string digest_of(const Tensor& tensor) {
  return fmt::format("{}{}{}", name_of(tensor.dtype()), to_string(tensor.shape()),
                     hash_of({tensor.data(), tensor.byte_size()}));
}

std::string digest_of(const Graph& graph, const ValueIds& ids) {
  std::string digest;
  for (const ValueId id : ids) {
    const Tensor& constant = graph.constant(id);
    digest += id == kNone ? "," : (constant ? digest_of(constant) : graph.value(id).name) + ",";
  }
  return digest;
}

std::string digest_of(const OpSpec& op) {
  std::string digest = fmt::format("{}.{}-{}", op.domain, op.type, op.opset);
  for (const auto& [name, value] : op.attributes) {
    const auto* tensor = std::get_if<Tensor>(&value);
    digest += name + (tensor != nullptr ? digest_of(*tensor) : spell(value));
  }
  return digest;
}

}  // namespace

uint64_t fingerprint_of(const Graph& graph) {
  std::string digest = digest_of(graph, graph.inputs()) + digest_of(graph, graph.outputs());
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    digest +=
        digest_of(node.op->spec()) + digest_of(owner, node.inputs) + digest_of(owner, node.outputs);
    for (const GraphPtr& body : bodies_of(node)) {
      digest += digest_of(*body, body->inputs()) + digest_of(*body, body->outputs());
    }
  });
  return hash_of_text(digest);
}

uint64_t fingerprint_of(const Tensors& tensors) {
  std::string digest;
  for (const Tensor& tensor : tensors) {
    digest += digest_of(tensor);
  }
  return hash_of_text(digest);
}

uint64_t fingerprint_of(const Samples& samples) {
  return hash_of_text(fmt::format("{},{},{}", samples.size(),
                                  fingerprint_of(samples.load(0).inputs),
                                  fingerprint_of(samples.load(samples.size() - 1).inputs)));
}

}  // namespace plumb
