// plumb._core: the public C++ interface in plain Python values. plumb/_core.pyi describes it, and
// the package around it checks arguments and gives results their classes.

#include <unistd.h>

#include "exchange.h"
#include "requests.h"

namespace plumb::python {
namespace {

template <typename Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

nb::tuple from_report(const Report& report) {
  nb::list findings;
  for (const Finding& finding : report.findings) {
    findings.append(nb::make_tuple(to_text(finding.cause), to_text(finding.node),
                                   to_text(finding.message), to_text(finding.remedy),
                                   to_texts(finding.nodes)));
  }
  nb::list doubts;
  for (const Doubt& doubt : report.doubts) {
    doubts.append(
        nb::make_tuple(to_text(doubt.reason), to_text(doubt.message), to_text(doubt.remedy)));
  }
  return nb::make_tuple(static_cast<int>(report.verdict), report.sqnr_db, findings, doubts,
                        to_texts(report.notes), to_text(report.text), to_text(report.json));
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
                                   static_cast<int>(held.resize), held.shorter_side,
                                   static_cast<int>(held.resize_filter));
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
    const ConvertOptions options = to_conversion(edits, job);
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
