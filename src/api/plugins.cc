#include "api/plugins.h"

#include <dlfcn.h>

#include <cstring>

#include "api/plugin_call.h"

namespace plumb {
namespace {

constexpr size_t kMostOperators = 4096;
constexpr size_t kMostOutputs = 4096;
constexpr size_t kMostStructBytes = 4096;

/// Keeps a plugin's code in memory.
using Library = std::shared_ptr<void>;

class TableOperator final : public PluginOperator {
 public:
  TableOperator(PluginSignature signature, const plumb_operator& entry, Library library)
      : PluginOperator(std::move(signature)), entry_(entry), library_(std::move(library)) {}

  std::vector<DType> types(const OpSpec& spec, Operands inputs) const override {
    if (entry_.types != nullptr) {
      return api::PluginCall(entry_, spec, inputs).run_type_rule();
    }
    std::vector<DType> same(entry_.output_count, first_of(inputs).dtype);
    return same;
  }

  std::vector<Shape> shapes(const OpSpec& spec, Operands inputs) const override {
    if (entry_.shapes != nullptr) {
      return api::PluginCall(entry_, spec, inputs).run_shape_rule();
    }
    std::vector<Shape> same(entry_.output_count, first_of(inputs).shape);
    return same;
  }

  Tensors evaluate(const OpSpec& spec, Operands inputs) const override {
    return api::PluginCall(entry_, spec, inputs).run_evaluation();
  }

 private:
  static const Operand& first_of(Operands inputs) {
    if (!inputs[0]) {
      fail(ErrorKind::Malformed, "without a first input, it needs a type rule and a shape rule");
    }
    return inputs[0];
  }

  plumb_operator entry_;
  Library library_;
};

/// Reads a struct that begins with its size. A larger one, from a newer header, is accepted unless
/// it sets fields that this version lacks.
template <typename Struct>
Struct read_sized(const void* address) {
  size_t size = 0;
  std::memcpy(&size, address, sizeof(size));
  if (size < sizeof(Struct) || size > kMostStructBytes) {
    fail(ErrorKind::Malformed, "a struct_size is {}, but must be the struct's sizeof, {}", size,
         sizeof(Struct));
  }
  const auto* bytes = static_cast<const std::byte*>(address);
  if (std::any_of(bytes + sizeof(Struct), bytes + size,
                  [](std::byte byte) { return byte != std::byte{0}; })) {
    fail(ErrorKind::Unsupported, "it uses fields of a newer plugin.h; upgrade plumb");
  }
  Struct result;
  std::memcpy(&result, address, sizeof(result));
  return result;
}

std::vector<std::string> words_of(const char* text) {
  std::vector<std::string> words;
  for (std::string_view rest = text == nullptr ? "" : text; !rest.empty();) {
    const size_t length = std::min(rest.find_first_of(" ,"), rest.size());
    if (length > 0) {
      words.emplace_back(rest.substr(0, length));
    }
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return words;
}

PluginSignature signature_of(const plumb_operator& entry, const std::string& plugin) {
  if (entry.name == nullptr || *entry.name == '\0' || entry.evaluate == nullptr) {
    fail(ErrorKind::Malformed, "every operator needs a name and an evaluation");
  }
  const std::string domain = entry.domain == nullptr ? "" : entry.domain;
  PluginSignature signature{.plugin = plugin,
                            .domain = domain == "ai.onnx" ? "" : domain,
                            .name = entry.name,
                            .first_version = std::max<int64_t>(entry.first_version, 1),
                            .required_inputs = entry.required_inputs,
                            .optional_inputs = entry.optional_inputs,
                            .output_count = entry.output_count,
                            .attributes = words_of(entry.attributes),
                            .shape_inputs = static_cast<uint32_t>(entry.shape_inputs)};
  if (entry.last_version != 0) {
    signature.last_version = entry.last_version;
  }
  if (signature.first_version > signature.last_version) {
    fail(ErrorKind::Malformed, "{} serves no version: from {} to {}", entry.name,
         signature.first_version, signature.last_version);
  }
  if (entry.output_count == 0 || entry.output_count > kMostOutputs) {
    fail(ErrorKind::Malformed, "{} declares {} outputs, but must have from 1 to {}", entry.name,
         entry.output_count, kMostOutputs);
  }
  if (signature.shape_inputs != entry.shape_inputs) {
    fail(ErrorKind::Limit, "the shape rule of {} may read only the first 32 inputs", entry.name);
  }
  return signature;
}

void add_operators(PluginSet& plugins, const plumb_plugin& given, const std::string& fallback_name,
                   const Library& library) {
  if (given.abi != PLUMB_PLUGIN_ABI) {
    fail(ErrorKind::Unsupported,
         "it is written for version {} of the plugin interface, and this plumb has version {}; "
         "compile it with this plumb's plugin.h",
         given.abi, PLUMB_PLUGIN_ABI);
  }
  const auto table = read_sized<plumb_plugin>(&given);
  if (table.operators == nullptr || table.operator_count == 0 ||
      table.operator_count > kMostOperators) {
    fail(ErrorKind::Malformed, "it must list from 1 to {} operators", kMostOperators);
  }
  const std::string name = table.name == nullptr ? fallback_name : table.name;
  const auto* next = reinterpret_cast<const std::byte*>(table.operators);
  for (size_t i = 0; i < table.operator_count; ++i) {
    const auto entry = read_sized<plumb_operator>(next);
    plugins.add(std::make_shared<TableOperator>(signature_of(entry, name), entry, library));
    next += entry.struct_size;
  }
}

}  // namespace

void add_plugin_file(PluginSet& plugins, const std::string& path) {
  // Without a slash, the system would search its own folders and not the current one.
  const std::string located = path.find('/') == std::string::npos ? "./" + path : path;
  void* handle = ::dlopen(located.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail(ErrorKind::Io, "cannot load the plugin {}, which must be a shared library: {}", path,
         ::dlerror());
  }
  const Library library(handle, ::dlclose);
  const auto entry =
      reinterpret_cast<decltype(&plumb_plugin_entry)>(::dlsym(handle, "plumb_plugin_entry"));
  const plumb_plugin* table = entry == nullptr ? nullptr : entry();
  if (table == nullptr) {
    fail(ErrorKind::Malformed,
         "{} is not a plugin for plumb: it has no plumb_plugin_entry that lists operators. One for "
         "another runtime must be wrapped; see <plumb/plugin.h>",
         path);
  }
  within(path, [&] { add_operators(plugins, *table, path, library); });
}

void add_plugin_table(PluginSet& plugins, const plumb_plugin& table) {
  within("a plugin", [&] { add_operators(plugins, table, "unnamed", nullptr); });
}

}  // namespace plumb
