#include <fmt/core.h>

#include "support/text.h"
#include "targets/targets.h"
#include "targets/tidl/advice.h"
#include "targets/tidl/frames.h"
#include "targets/tidl/layer_csv.h"
#include "targets/tidl/load_network.h"
#include "targets/tidl/options_project.h"
#include "targets/tidl/project.h"
#include "targets/tidl/rules.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/traces.h"

namespace plumb {
namespace {

class ConfigAsData final : public SampleFormat {
 public:
  std::optional<Manifest> read_manifest(const std::string& path) const override {
    const std::optional<tidl::Config> config = tidl::Config::read(path);
    return config ? std::optional(tidl::frames_of(*config)) : std::nullopt;
  }
};

class TidlTarget final : public Target {
 public:
  TargetTraits traits() const override {
    return {.name = "tidl",
            .title = "TIDL",
            .has_floats = false,
            .lists_layers = true,
            .takes_options = true};
  }

  Scheme scheme_for(const PrecisionRequest& precision,
                    const QuantizerRequest& request) const override {
    return tidl::scheme_for(precision, request);
  }

  IntegerRules integer_rules(const Scheme& scheme) const override {
    return tidl::integer_rules(scheme);
  }

  Advice advise(const Export& model) const override { return tidl::advise(model); }

  std::unique_ptr<Project> open_options(const std::string& path_or_text) const override {
    return tidl::open_options(path_or_text);
  }

  std::unique_ptr<Project> open_project(const std::string& path) const override {
    return tidl::open_import_config(path);
  }

  std::vector<std::string> named_files(const std::string& path) const override {
    const std::optional<tidl::Config> config = tidl::Config::read(path);
    return config ? tidl::files_named_by(*config) : std::vector<std::string>();
  }

  std::optional<Model> load_model(const std::string& path,
                                  const LoadOptions& options) const override {
    const std::optional<tidl::Config> config = tidl::Config::read(path);
    return config ? std::optional(tidl::load_network(*config, options)) : std::nullopt;
  }

  const SampleFormat* sample_format() const override {
    static const ConfigAsData format;
    return &format;
  }

  const DumpFormat* dump_format() const override { return &tidl::trace_format(); }

  LayerListing list_layers(const Graph& graph, const std::vector<Operand>& inputs,
                           const Scheme& scheme) const override {
    const std::vector<tidl::TableRow> rows = tidl::layer_table(graph, inputs, scheme);
    double macs = 0;
    for (const tidl::TableRow& row : rows) {
      macs += static_cast<double>(row.macs);
    }
    return LayerListing{to_csv(rows), fmt::format("{}, with {:.4f} GMACs as TIDL counts them",
                                                  counted(std::ssize(rows), "row"), macs / 1e9)};
  }
};

}  // namespace

const Target& tidl_target() {
  static const TidlTarget target;
  return target;
}

}  // namespace plumb
