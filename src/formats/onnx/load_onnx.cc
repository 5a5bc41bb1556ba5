#include "formats/onnx/load_onnx.h"

#include "formats/onnx/graph_reader.h"
#include "formats/onnx/parse_file.h"
#include "formats/onnx/prepare.h"
#include "formats/parse_message.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace onnx {
namespace {

constexpr size_t kMostNotes = 5;

ModelInfo info_of(const ModelProto& proto) {
  ModelInfo info{.graph_name = proto.graph().name(),
                 .producer = proto.producer_name(),
                 .producer_version = proto.producer_version(),
                 .domain = proto.domain(),
                 .description = proto.description(),
                 .version = proto.model_version(),
                 .ir_version = proto.ir_version()};
  for (const EntryProto& entry : proto.metadata()) {
    info.metadata.emplace_back(entry.key(), entry.value());
  }
  return info;
}

/// A domain that only functions use has the version that the first of them gives it.
void read_opsets(const Repeated<OpsetProto>& imports, ReadContext& context) {
  for (const OpsetProto& opset : imports) {
    const std::string domain = plain_domain(opset.domain());
    const int version = checked_opset(domain, opset.version());
    context.opsets.emplace(domain, version);
    if (domain.empty()) {
      context.graph_opset = std::max(context.graph_opset, version);
    }
  }
}

Model read_model(ModelProto& proto, TensorReader tensors, const Limits& limits) {
  ReadContext context{.tensors = std::move(tensors), .limits = limits};
  read_opsets(proto.opsets(), context);
  for (const FunctionProto& function : proto.functions()) {
    read_opsets(function.opsets(), context);
  }
  if (proto.graph().outputs().empty()) {
    fail(ErrorKind::Malformed, "its graph has no outputs");
  }
  name_nodes(*proto.mutable_graph());
  if (!proto.functions().empty()) {
    inline_functions(proto, limits);
    name_nodes(*proto.mutable_graph());
  }
  Model model{.graph = read_graph(*proto.mutable_graph(), context), .info = info_of(proto)};
  model.notes = std::move(context.notes);
  model.files = context.tensors.external_paths();
  if (const size_t count = model.notes.size(); count > kMostNotes + 1) {
    model.notes.resize(kMostNotes);
    model.notes.push_back(
        fmt::format("{} more tensors are declared with the wrong type.", count - kMostNotes));
  }
  return model;
}

}  // namespace
}  // namespace onnx

std::optional<Model> load_onnx(const std::string& path, const LoadOptions& options) {
  onnx::ModelProto proto;
  const auto file =
      options.access == FileAccess::Map ? std::make_shared<const OpenFile>(path) : nullptr;
  const bool is_parsed =
      file ? onnx::parse_without_weights(*file, path, proto) : onnx::parse_file(path, proto);
  if (!is_parsed || !proto.has_graph()) {
    return std::nullopt;
  }
  return within(path, [&] {
    return onnx::read_model(proto, {path, options.limits, options.access, file}, options.limits);
  });
}

std::optional<Model> read_onnx(std::span<const std::byte> bytes, const Limits& limits) {
  onnx::ModelProto proto;
  make_room(bytes.size());
  if (!parse_message(bytes.data(), bytes.size(), proto) || !proto.has_graph()) {
    return std::nullopt;
  }
  return onnx::read_model(proto, {"", limits}, limits);
}

}  // namespace plumb
