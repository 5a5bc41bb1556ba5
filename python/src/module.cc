// plumb._core: the public C++ interface in plain Python values. plumb/_core.pyi describes it, and
// the package around it declares the keywords and gives results their classes.

#include <unistd.h>

#include "exchange.h"
#include "requests.h"
#include "results.h"

namespace plumb::python {
namespace {

template <typename Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

/// The arguments are made before the GIL is released, and dropped after it is taken again.
template <typename Job, typename... Arguments>
nb::dict call(Job job, const Arguments&... arguments) {
  return from_result(without_gil([&] { return job(arguments...); }));
}

nb::list from_bindings(const std::vector<Binding>& bindings) {
  nb::list list;
  for (const Binding& binding : bindings) {
    list.append(nb::make_tuple(to_text(binding.name), static_cast<int32_t>(binding.type),
                               binding.shape, to_texts(binding.symbols)));
  }
  return list;
}

nb::tuple from_device(const Device& device) {
  return nb::make_tuple(to_text(device.id), to_text(device.name), to_text(device.kind),
                        to_text(device.driver), device.memory_bytes, to_text(device.obstacle));
}

nb::list list_devices() {
  nb::list list;
  for (const Device& device : without_gil(devices)) {
    list.append(from_device(device));
  }
  return list;
}

/// A context or a generator that survives fork(), as multiprocessing's workers need.
template <typename Worker>
class ForkSafe {
 public:
  ForkSafe(const Engine& engine, int threads) : engine_(engine), options_{.threads = threads} {
    if (threads != 0 || std::is_same_v<Worker, Generator>) {
      get();  // A wrong count, or a model that is no decoder, is refused now.
    }
  }
  ForkSafe(const ForkSafe&) = delete;
  ForkSafe& operator=(const ForkSafe&) = delete;
  ~ForkSafe() { abandon_if_forked(); }

  Worker& get() {
    abandon_if_forked();
    if (!worker_) {
      worker_ = std::make_unique<Worker>(engine_, options_);
    }
    return *worker_;
  }

 private:
  /// The child has none of its threads, so using or destroying it would wait for ever.
  void abandon_if_forked() {
    const pid_t process = ::getpid();
    if (std::exchange(process_, process) != process) {
      static_cast<void>(worker_.release());
    }
  }

  Engine engine_;
  ContextOptions options_;
  std::unique_ptr<Worker> worker_;
  pid_t process_ = ::getpid();
};

nb::list run_context(ForkSafe<Context>& runner, const nb::dict& packed) {
  const Tensors inputs = unpack_named(packed);
  const Tensors outputs = without_gil([&] { return runner.get().run(inputs); });
  nb::list results;
  for (const auto& [name, tensor] : outputs) {
    results.append(pack(tensor));
  }
  return results;
}

void set_error(const Error& error, const std::vector<Finding>& findings) {
  const nb::object raised =
      nb::module_::import_("plumb._errors")
          .attr("from_core")(to_text(error.what()), static_cast<int>(error.kind()),
                             from_findings(findings));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interruption& interruption) {
    try {
      std::rethrow_exception(interruption.error);
    } catch (nb::python_error& error) {
      error.restore();
    }
  } catch (const ShapeError& error) {
    set_error(error, error.findings());
  } catch (const Error& error) {
    set_error(error, {});
  }
}

void define_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return from_bindings(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return from_bindings(engine.outputs()); })
      .def("notes", [](const Engine& engine) { return to_texts(engine.notes()); })
      .def("device", [](const Engine& engine) { return from_device(engine.device()); })
      .def("pictures", [](const Engine& engine) { return from_pictures(engine.pictures()); })
      .def("save",
           [](const Engine& engine, nb::handle path) {
             const std::string file = to_path(path);
             return to_texts(without_gil([&] { return engine.save(file); }));
           })
      .def("serialize", [](const Engine& engine) {
        const std::string bytes = without_gil([&] { return engine.serialize(); });
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<ForkSafe<Context>>(module, "Runner")
      .def(nb::init<const Engine&, int>())
      .def("run", run_context);
}

void define_generator(nb::module_& module) {
  using Safe = ForkSafe<Generator>;
  const auto step = [](Safe& safe, const auto& action) {
    Generator& generator = safe.get();
    return pack(without_gil([&] { return action(generator); }));
  };
  nb::class_<Safe>(module, "Generator")
      .def(nb::init<const Engine&, int>())
      .def("length", [](Safe& safe) { return safe.get().length(); })
      .def("start",
           [step](Safe& safe, const nb::dict& packed) {
             const Tensors prompt = unpack_named(packed);
             return step(safe, [&](Generator& generator) { return generator.start(prompt); });
           })
      .def("append",
           [step](Safe& safe, nb::handle packed) {
             const Tensor tokens = unpack(packed);
             return step(safe, [&](Generator& generator) { return generator.append(tokens); });
           })
      .def("generate", [step](Safe& safe, const nb::dict& packed, int64_t count,
                              const std::vector<int64_t>& stops) {
        const Tensors prompt = unpack_named(packed);
        return step(safe,
                    [&](Generator& generator) { return generator.generate(prompt, count, stops); });
      });
}

void define_jobs(nb::module_& module) {
  const auto define = [&](const char* name, auto job) {
    module.def(name, [job](const nb::dict& given) { return job(Keywords(given)); });
  };
  define("threads", [](const Keywords& asked) { return asked.threads(); });
  define("load", [](const Keywords& asked) {
    const Source source = asked.model();
    const BuildOptions building = asked.building();
    return without_gil([&] { return load(source, building); });
  });
  define("check", [](const Keywords& asked) {
    CheckOptions checking = asked.checking();
    checking.scoring = asked.scoring();
    return call(check, asked.model(), asked.data(), asked.building(), checking);
  });
  define("build", [](const Keywords& asked) {
    return call(build, asked.model(), asked.data(), asked.building(), asked.checking());
  });
  define("fix", [](const Keywords& asked) {
    return call(fix, asked.model(), asked.data(), asked.building(), asked.checking(),
                asked.repairing());
  });
  define("reduce", [](const Keywords& asked) {
    return call(reduce, asked.model(), asked.data(), asked.path(), asked.building(),
                asked.checking(), asked.reducing());
  });
  define("convert", [](const Keywords& asked) {
    return call(convert, asked.model(), asked.path(), asked.converting(), asked.building());
  });
  define("inspect", [](const Keywords& asked) {
    return call(inspect, asked.model(), asked.data(), asked.building(), asked.inspecting());
  });
  define("eval", [](const Keywords& asked) {
    return call(eval, asked.model(), asked.data(), asked.building(), asked.evaluating());
  });
  define("bench", [](const Keywords& asked) {
    return call(bench, asked.model(), asked.data(), asked.building(), asked.timing());
  });
  define("run", [](const Keywords& asked) {
    return call(run, asked.model(), asked.data(), asked.path(), asked.building(), asked.running());
  });
}

void define_diffs(nb::module_& module) {
  module.def("diff", [](nb::handle expected, nb::handle actual, const nb::dict& given) {
    return call(diff, unpack(expected), unpack(actual), Keywords(given).diffing());
  });
  module.def("diff_bytes", [](nb::handle expected, const nb::bytes& actual, const nb::dict& given) {
    return call(diff_bytes, unpack(expected), actual.data(), actual.size(),
                Keywords(given).diffing());
  });
  module.def("diff_files", [](nb::handle expected, nb::handle actual, const nb::dict& given) {
    return call(diff_files, to_path(expected), to_path(actual), Keywords(given).diffing());
  });
}

}  // namespace
}  // namespace plumb::python

NB_MODULE(_core, module) {
  // A daemon thread may rightly hold an engine when the interpreter ends.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(plumb::python::translate);
  module.def("version", plumb::version);
  module.def("devices", plumb::python::list_devices);
  plumb::python::define_arrays(module);
  plumb::python::define_operators(module);
  plumb::python::define_engine(module);
  plumb::python::define_generator(module);
  plumb::python::define_jobs(module);
  plumb::python::define_diffs(module);
}
