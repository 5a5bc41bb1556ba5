// plumb._core: the public C++ interface in plain Python values. plumb/_core.pyi describes it, and
// the package around it checks arguments and gives results their classes.

#include <unistd.h>

#include "exchange.h"

namespace plumb::python {
namespace {

template <typename T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

template <typename Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

/// The bytes of a model stay with `source`.
Source to_source(nb::handle source) {
  if (const auto contents = field<std::optional<nb::bytes>>(source, "contents")) {
    return Source::from_bytes(contents->c_str(), contents->size());
  }
  return {to_string(field<nb::bytes>(source, "path")),
          to_string(field<nb::bytes>(source, "weights"))};
}

Pictures to_pictures(nb::handle pictures) {
  return {.mean = field<std::vector<double>>(pictures, "mean"),
          .scale = field<std::vector<double>>(pictures, "scale"),
          .channel_order = static_cast<ChannelOrder>(field<int>(pictures, "channel_order")),
          .resize = static_cast<Resize>(field<int>(pictures, "resize"))};
}

Data to_data(nb::handle given) {
  const nb::object loader = given.attr("load");
  if (loader.is_none()) {
    std::vector<std::string> paths;
    for (const nb::bytes& path : field<std::vector<nb::bytes>>(given, "paths")) {
      paths.push_back(to_string(path));
    }
    return paths;
  }
  return {field<size_t>(given, "size"), [load = nb::handle(loader)](size_t index) {
            const nb::gil_scoped_acquire gil;
            return unpack_named(nb::cast<nb::dict>(load(index)));
          }};
}

QuantizerOptions to_quantizer(nb::handle given) {
  QuantizerOptions options{.calibrate = to_data(nb::object(given.attr("calibrate"))),
                           .per_channel = field<std::optional<bool>>(given, "per_channel"),
                           .symmetric = field<std::optional<bool>>(given, "symmetric"),
                           .power_of_two = field<bool>(given, "power_of_two"),
                           .weight_bits = field<std::optional<int>>(given, "weight_bits"),
                           .activation_bits = field<std::optional<int>>(given, "activation_bits"),
                           .tuning = field<bool>(given, "tuning"),
                           .quantize_all = field<bool>(given, "quantize_all"),
                           .runtime = static_cast<Runtime>(field<int>(given, "runtime"))};
  if (const auto method = field<std::optional<int>>(given, "calibration")) {
    options.calibration = static_cast<Calibration>(*method);
  }
  return options;
}

Limits to_limits(nb::handle given) {
  return {field<int64_t>(given, "max_tensor"), field<int64_t>(given, "max_memory"),
          field<int64_t>(given, "max_nesting"), field<int64_t>(given, "max_iterations")};
}

BuildOptions to_building(nb::handle given) {
  BuildOptions options{.accumulate = static_cast<Precision>(field<int>(given, "accumulate")),
                       .outputs = field<std::vector<std::string>>(given, "outputs"),
                       .limits = to_limits(nb::object(given.attr("limits")))};
  if (const auto precision = field<std::optional<int>>(given, "precision")) {
    options.precision = static_cast<Precision>(*precision);
  }
  for (const auto& [glob, precision] :
       field<std::vector<std::pair<std::string, int>>>(given, "layer_precisions")) {
    options.layer_precisions.push_back({glob, static_cast<Precision>(precision)});
  }
  if (const nb::object pictures = given.attr("pictures"); !pictures.is_none()) {
    options.pictures = to_pictures(pictures);
  }
  for (const nb::handle plugin : field<nb::list>(given, "plugins")) {
    options.plugins.push_back(to_plugin(plugin));
  }
  if (const nb::object quantizer = given.attr("quantizer"); !quantizer.is_none()) {
    options.quantizer = to_quantizer(quantizer);
  }
  return options;
}

/// Python handles a signal only when asked to, so this is also where Ctrl-C ends a long job.
Progress to_progress(nb::handle callback) {
  return [callback](std::string_view stage, size_t done, size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    if (!callback.is_none()) {
      callback(to_text(stage), done, total);
    }
  };
}

CheckOptions to_checking(nb::handle given) {
  CheckOptions options{.min_sqnr_db = field<std::optional<double>>(given, "min_sqnr_db"),
                       .layers = field<bool>(given, "layers"),
                       .threads = field<int>(given, "threads"),
                       .progress = to_progress(nb::object(given.attr("progress")))};
  if (const nb::object reference = given.attr("reference"); !reference.is_none()) {
    options.reference = to_source(reference);
  }
  return options;
}

/// A plumb._requests.Job, which must outlive this.
struct Job {
  explicit Job(nb::handle job)
      : source(to_source(nb::object(job.attr("source")))),
        data(to_data(nb::object(job.attr("data")))),
        building(to_building(nb::object(job.attr("building")))),
        checking(to_checking(nb::object(job.attr("checking")))) {}

  Source source;
  Data data;
  BuildOptions building;
  CheckOptions checking;
};

nb::tuple from_report(const Report& report) {
  nb::list findings;
  for (const Finding& finding : report.findings) {
    findings.append(nb::make_tuple(to_text(finding.cause), to_text(finding.node),
                                   to_text(finding.message), to_text(finding.remedy),
                                   to_texts(finding.nodes)));
  }
  return nb::make_tuple(report.passed, report.sqnr_db, findings, to_texts(report.notes),
                        to_text(report.text), to_text(report.json));
}

nb::tuple from_result(const Result& result) {
  return nb::make_tuple(from_report(result), result.engine);
}

nb::list from_bindings(const std::vector<Binding>& bindings) {
  nb::list list;
  for (const Binding& binding : bindings) {
    list.append(nb::make_tuple(to_text(binding.name), static_cast<int32_t>(binding.type),
                               binding.shape, to_texts(binding.symbols)));
  }
  return list;
}

/// A context that survives fork(), as multiprocessing's workers need.
class Runner {
 public:
  Runner(const Engine& engine, int threads) : engine_(engine), options_{.threads = threads} {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { abandon_if_forked(); }

  nb::list run(const nb::dict& packed) {
    const Tensors inputs = unpack_named(packed);
    const Tensors outputs = without_gil([&] { return context().run(inputs); });
    nb::list results;
    for (const auto& [name, tensor] : outputs) {
      results.append(pack(static_cast<int32_t>(tensor.type()), tensor.shape(), tensor.bytes(),
                          tensor.byte_size()));
    }
    return results;
  }

 private:
  Context& context() {
    abandon_if_forked();
    if (!context_) {
      context_ = std::make_unique<Context>(engine_, options_);
    }
    return *context_;
  }

  /// The child has none of its threads, so using or destroying it would wait for ever.
  void abandon_if_forked() {
    const pid_t process = ::getpid();
    if (std::exchange(process_, process) != process) {
      static_cast<void>(context_.release());
    }
  }

  Engine engine_;
  ContextOptions options_;
  std::unique_ptr<Context> context_;
  pid_t process_ = ::getpid();
};

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interruption& interruption) {
    try {
      std::rethrow_exception(interruption.error);
    } catch (nb::python_error& error) {
      error.restore();
    }
  } catch (const Error& error) {
    const nb::object raised =
        nb::module_::import_("plumb._errors")
            .attr("from_core")(to_text(error.what()), static_cast<int>(error.kind()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return from_bindings(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return from_bindings(engine.outputs()); })
      .def("notes", [](const Engine& engine) { return to_texts(engine.notes()); })
      .def("pictures",
           [](const Engine& engine) {
             const Pictures& held = engine.pictures();
             return nb::make_tuple(held.mean, held.scale, static_cast<int>(held.channel_order),
                                   static_cast<int>(held.resize));
           })
      .def("save",
           [](const Engine& engine, const nb::bytes& path) {
             const std::string file = to_string(path);
             return to_texts(without_gil([&] { return engine.save(file); }));
           })
      .def("serialize", [](const Engine& engine) {
        const std::string bytes = without_gil([&] { return engine.serialize(); });
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<Runner>(module, "Runner").def(nb::init<const Engine&, int>()).def("run", &Runner::run);
  module.def("load", [](nb::handle model, nb::handle options) {
    const Source source = to_source(model);
    const BuildOptions building = to_building(options);
    return without_gil([&] { return load(source, building); });
  });
}

void define_diffs(nb::module_& module) {
  module.def("diff", [](nb::handle right, nb::handle found, double mark) {
    const Tensor expected = unpack(right);
    const Tensor actual = unpack(found);
    return from_report(without_gil([&] { return diff(expected, actual, {mark}); }));
  });
  module.def("diff_bytes", [](nb::handle right, const nb::bytes& found, double mark) {
    const Tensor expected = unpack(right);
    const std::string_view actual(found.c_str(), found.size());
    return from_report(
        without_gil([&] { return diff_bytes(expected, actual.data(), actual.size(), {mark}); }));
  });
  module.def("diff_files", [](const nb::bytes& right, const nb::bytes& found, double mark) {
    const std::string expected = to_string(right);
    const std::string actual = to_string(found);
    return from_report(without_gil([&] { return diff_files(expected, actual, {mark}); }));
  });
}

void define_jobs(nb::module_& module) {
  module.def("check", [](nb::handle given) {
    const Job job(given);
    return from_report(
        without_gil([&] { return check(job.source, job.data, job.building, job.checking); }));
  });
  module.def("build", [](nb::handle given) {
    const Job job(given);
    return from_result(
        without_gil([&] { return build(job.source, job.data, job.building, job.checking); }));
  });
  module.def("fix", [](nb::handle given, bool allow_float32, bool allow_edits, double headroom) {
    const Job job(given);
    const RepairOptions repairs{allow_float32, allow_edits, headroom};
    return from_result(without_gil(
        [&] { return fix(job.source, job.data, job.building, job.checking, repairs); }));
  });
  module.def("convert", [](nb::handle given, const nb::bytes& path, nb::handle edits) {
    const Job job(given);
    const std::string file = to_string(path);
    const ConvertOptions options{
        .added_outputs = field<std::vector<std::string>>(edits, "added_outputs"),
        .inputs = field<std::vector<std::string>>(edits, "inputs"),
        .shapes = field<std::vector<std::pair<std::string, Shape>>>(edits, "shapes"),
        .replacements = field<std::vector<std::string>>(edits, "replacements"),
        .fold = field<bool>(edits, "fold"),
        .opset = field<std::optional<int>>(edits, "opset"),
        .data = job.data,
        .min_sqnr_db = job.checking.min_sqnr_db,
        .threads = job.checking.threads,
        .progress = job.checking.progress};
    return from_report(
        without_gil([&] { return convert(job.source, file, options, job.building); }));
  });
}

}  // namespace
}  // namespace plumb::python

NB_MODULE(_core, module) {
  // A daemon thread may rightly hold an engine when the interpreter ends.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(plumb::python::translate);
  module.def("version", plumb::version);
  plumb::python::define_arrays(module);
  plumb::python::define_operators(module);
  plumb::python::define_engine(module);
  plumb::python::define_jobs(module);
  plumb::python::define_diffs(module);
}
