#include "jobs/write_back.h"

#include <numeric>

#include "align/axis_map.h"
#include "data/paths.h"
#include "formats/load_model.h"
#include "graph/spelling.h"
#include "jobs/loading.h"
#include "jobs/writing.h"
#include "passes/simplify.h"
#include "support/signals.h"

namespace plumb::jobs {
namespace {

[[noreturn]] void fail_to_write_back(const SourceFile& source, std::string_view reason) {
  fail(ErrorKind::Unsupported,
       "a repair was found, but cannot be written as {}: {}. End <<o>> with .onnx",
       source.extension(), reason);
}

/// By bytes for NaNs, and by value since folding a bias loses the sign of a zero.
bool have_same_elements(const Tensor& a, const Tensor& b) {
  return std::equal(a.data(), a.data() + a.byte_size(), b.data(), b.data() + b.byte_size()) ||
         a.to_doubles() == b.to_doubles();
}

/// `changed` in the layout of `stored`, if `old` is that constant with its axes in some order.
Tensor in_stored_layout(const Tensor& stored, const Tensor& old, const Tensor& changed) {
  constexpr size_t kMostAxes = 6;
  if (stored.size() != old.size() || old.size() != changed.size() || stored.rank() > kMostAxes) {
    return {};
  }
  AxisMap map{.order = Shape(stored.rank())};
  std::iota(map.order.begin(), map.order.end(), 0);
  do {
    if (const Tensor moved = map.apply(stored); have_same_elements(moved, old)) {
      return map.inverse().apply(changed.reshaped(moved.shape()));
    }
  } while (std::next_permutation(map.order.begin(), map.order.end()));
  return {};
}

void add_change(const SourceFile& source, const Node& node, const Tensor& old,
                const Tensor& changed, FileConstants& constants) {
  for (const std::string& name : node.sources) {
    for (const auto& [number, stored] : source.constants_of(name)) {
      if (const Tensor values = in_stored_layout(stored, old, changed)) {
        constants[number] = values;
        return;
      }
    }
  }
  fail_to_write_back(
      source, fmt::format("it changes a constant of {} that the file does not have in that form",
                          describe(node)));
}

void add_changes(const SourceFile& source, const Graph& original, const Node& old,
                 const Graph& repaired, const Node& node, FileConstants& constants) {
  if (old.op->type() != node.op->type() || old.inputs.size() != node.inputs.size()) {
    fail_to_write_back(source, fmt::format("it replaces {}", describe(old)));
  }
  for (size_t i = 0; i < old.inputs.size(); ++i) {
    const Tensor& before = original.constant(old.inputs[i]);
    const Tensor& after = repaired.constant(node.inputs[i]);
    if (before && after && !have_same_elements(before, after)) {
      add_change(source, old, before, after, constants);
    }
  }
  for (const Attribute& attribute : node.op->spec().attributes) {
    const AttributeValue* before = old.op->spec().attributes.find(attribute.name);
    if (before != nullptr && spell(*before) == spell(attribute.value)) {
      continue;
    }
    if (before == nullptr || !std::holds_alternative<float>(*before)) {
      fail_to_write_back(source,
                         fmt::format("it changes '{}' of {}", attribute.name, describe(old)));
    }
    add_change(source, old, Tensor::scalar(std::get<float>(*before)),
               Tensor::scalar(std::get<float>(attribute.value)), constants);
  }
}

}  // namespace

std::unique_ptr<SourceFile> open_for_writing_back(Job& job) {
  const Request& request = job.request();
  if (request.output.path.empty() || kind_to_write(request.output.path) != FileKind::Source) {
    return nullptr;
  }
  const std::string extension = extension_of(request.output.path);
  std::unique_ptr<SourceFile> source = open_source_file(job, extension);
  if (!source || request.precision.is_quantized() || !request.outputs.empty()) {
    fail(ErrorKind::Usage,
         "<<o>>: plumb writes {} only by changing the constants of a whole model in that format, "
         "and "
         "does not quantize it; end the name with .onnx",
         extension);
  }
  for (const std::string& path : source->files_at(request.output.path)) {
    if (path != request.output.path) {
      request.guard->will_write(path, "<<o>>");
    }
  }
  return source;
}

void write_back(Job& job, const SourceFile& source, const Graph& original, const Graph& repaired,
                const std::function<bool(const Graph&)>& passes) {
  if (original.nodes().size() != repaired.nodes().size()) {
    fail_to_write_back(source, "it adds or removes nodes");
  }
  FileConstants constants;
  for (NodeId id = 0; id < original.nodes().size(); ++id) {
    add_changes(source, original, original.node(id), repaired, repaired.node(id), constants);
  }
  const TemporaryFolder scratch;
  const std::string trial = join_path(scratch.path(), fmt::format("trial{}", source.extension()));
  source.save_with(constants, trial);
  if (!passes(simplify(load_model(trial, {.limits = job.request().limits}).graph))) {
    fail_to_write_back(source,
                       "the file shares those constants with other nodes, or stores them too "
                       "coarsely, and so still fails");
  }
  source.save_with(constants, job.request().output.path);
}

}  // namespace plumb::jobs
