#include "cli/traces.h"

namespace plumb::cli {

OptionGroup dump_options() {
  return {
      "Dumps",
      {{.name = "--layer-info",
        .value = "FILE",
        .help = "TIDL's layer_info.txt. Default: one among the traces, or in the folder above."},
       {.name = "--runner",
        .value = "NAME",
        .help = "Which of Polygraphy's runners to judge. Default: the first but ONNX Runtime."}}};
}

DumpOptions chosen_dumps(const Arguments& arguments) {
  return {.layer_info = arguments.text("--layer-info"), .runner = arguments.text("--runner")};
}

}  // namespace plumb::cli
