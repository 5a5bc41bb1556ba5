#include "cli/commands.h"

#include <algorithm>
#include <array>

#include "cli/completion.h"
#include "cli/manual.h"
#include "jobs/jobs.h"
#include "targets/targets.h"

namespace plumb::cli {
namespace {

constexpr const char* kJudgesGeneration =
    "Judge N steps of a language model's generation after each prompt.";

void declare_check(Options& options) {
  options.model();
  options.precision();
  options.quantizer();
  options.target();
  options.data();
  options.generation(kJudgesGeneration);
  options.verdict();
  options.scoring();
  options.device();
  options.runtime();
  options.group("Dumps").add("--traces", "PATH", options.request().traces,
                             "Judge a dump made at --precision: TIDL traces, Polygraphy or trtexec "
                             "JSON, or .npy, .npz or raw files.");
  options.dumps();
  options.time_limit();
  options.threads();
  options.group("Reporting")
      .flag("--layers", options.request().layers, "Also list each layer's range and error.");
  options.page(/*has_images=*/false);
  options.add(
      "--junit", "FILE", options.arguments().junit,
      "Also write the result or error as JUnit XML, for a CI server. Only a pass is green.");
}

Command check_command() {
  return {
      .name = "check",
      .summary =
          "Say whether a model is right at a precision or on a runtime; if not, where and why",
      .description =
          "Compares a model at a precision, or on another runtime, with float32. If they differ, "
          "it finds the nodes at fault and confirms each by experiment. Exits with 0 for a pass, 1 "
          "for a failure, and 3 if inconclusive.",
      .examples =
          {{"Does it survive float16?", "plumb check model.onnx --precision fp16 --input samples/"},
           {"The same on pictures, with every layer's range and error",
            "plumb check model.onnx --precision fp16 --input photos/ --scale 1/255 --layers"},
           {"8-bit integers, as a device with one scale for each tensor has them",
            "plumb check model.onnx --precision int8 --weight-scales per-tensor --input samples/"},
           {"Does it survive float16 on this machine's GPU, and does the driver compute it "
            "rightly?",
            "plumb check model.onnx --precision fp16 --input samples/ --device vulkan"},
           {"Does OpenVINO compute it rightly on the GPU?",
            "plumb check model.onnx --input samples/ --on openvino:GPU"},
           {"A language model, at each of 64 steps after each prompt",
            "plumb check decoder.onnx --precision fp16 --input prompts/ --generate 64"},
           {"A model that is already float16, against its original",
            "plumb check model.fp16.onnx --reference model.onnx --input samples/"}},
      .declare = declare_check,
      .job = jobs::check};
}

void declare_fix(Options& options) {
  jobs::RepairRequest& repair = options.request().repair;
  options.model();
  options.product("OUT.onnx|OUT.plumb", " A .txt or .cfg gets a repaired TIDL config.");
  options.precision();
  options.group("Repairs");
  options.flag("--no-fp32", repair.allows_float32, "Leave no node in float32.", false);
  options.flag("--keep-constants", repair.allows_edits,
               "Change no constant; only keep nodes in float32.", false);
  options.add("--headroom", "FACTOR", repair.headroom,
              "How far values should stay below overflow. Default: 2.");
  options.quantizer();
  options.target();
  options.data();
  options.generation(kJudgesGeneration);
  options.verdict();
  options.device();
  options.runtime();
  options.group("Accuracy")
      .add("--max-drop", "POINTS", repair.max_drop,
           "With integers, the percentage points that top-1, AP50 or mean IoU may lose, or the "
           "percent by which perplexity may rise. The pass "
           "mark holds too, unless --min-sqnr is 0.");
  options.scoring();
  options.time_limit();
  options.threads();
  options.page();
}

Command fix_command() {
  return {
      .name = "fix",
      .summary = "Write the cheapest verified repair of a model, for a precision or a runtime",
      .description =
          "Writes the cheapest repair that passes the check. In floats, it clamps a mask, raises "
          "an epsilon, rescales, or keeps the fewest nodes in float32. In integers, it finds "
          "better ranges or widens the fewest layers. With --on, it also rewrites what the runtime "
          "gets wrong. Exits with 1 if no repair is found.",
      .examples =
          {{"A float16 model that works",
            "plumb fix model.onnx --precision fp16 --input samples/ -o model.fp16.onnx"},
           {"The layers to pin in TensorRT, with the weights left as they are",
            "plumb fix model.onnx --precision fp16 --input samples/ --for tensorrt "
            "--keep-constants -o model.fp16.onnx"},
           {"Other nodes in place of those that TensorRT gets wrong",
            "plumb fix model.onnx --input samples/ --on trtexec -o model.fixed.onnx"},
           {"For a device that runs every node in float16",
            "plumb fix model.onnx --precision fp16 --input samples/ --no-fp32 -o model.fp16.onnx"},
           {"8-bit integers that lose at most one point of accuracy",
            "plumb fix model.onnx --precision int8 --calibrate typical/ --input val/ --max-drop 1 "
            "-o model.int8.onnx"},
           {"A TIDL import config, with the settings that it needs",
            "plumb fix import.txt --input infer.txt -o import.fixed.txt"}},
      .declare = declare_fix,
      .job = jobs::fix};
}

void declare_reduce(Options& options) {
  jobs::OutputRequest& output = options.request().output;
  options.model();
  options.group("Result").add("-o", "DIR", output.path, "The folder to write to.")->required();
  CLI::Option* random = options.flag("--random-weights", output.real_weights,
                                     "Write random weights and inputs, and nothing unless the "
                                     "model still fails with them. This is the default.",
                                     false);
  options
      .flag("--real-weights", output.real_weights,
            "Write the nodes' own weights, and the values that your data gave them.")
      ->excludes(random);
  options.runtime(/*is_required=*/true);
  options.precision();
  options.quantizer();
  options.target();
  options.data();
  options.verdict();
  options.time_limit();
  options.threads();
}

Command reduce_command() {
  return {.name = "reduce",
          .summary = "Write the smallest model that another runtime still gets wrong",
          .description =
              "Writes the fewest nodes that a runtime miscomputes, refuses, crashes or hangs on, "
              "with inputs, expected outputs and a report for the vendor. Exits with 1 if there is "
              "nothing to write.",
          .examples =
              {{"A bug report for OpenVINO's GPU plugin",
                "plumb reduce model.onnx --input samples/ --on openvino:GPU -o report/"},
               {"One for a fault that needs the real values",
                "plumb reduce model.onnx --input samples/ --on trtexec --real-weights -o report/"}},
          .declare = declare_reduce,
          .job = jobs::reduce};
}

void declare_diff(Options& options) {
  constexpr std::array kRawTypes = {DType::Float32, DType::Float16, DType::BFloat16, DType::Float64,
                                    DType::UInt8,   DType::Int8,    DType::UInt16,   DType::Int16,
                                    DType::UInt32,  DType::Int32,   DType::Int64};
  std::vector<std::string> names(kRawTypes.size());
  std::transform(kRawTypes.begin(), kRawTypes.end(), names.begin(),
                 [](DType type) { return name_of(type); });
  const auto type_named = [=](const std::string& word) {
    return *std::find_if(kRawTypes.begin(), kRawTypes.end(),
                         [&](DType type) { return name_of(type) == word; });
  };
  jobs::Request& request = options.request();
  options.group("Tensors");
  options
      .add("EXPECTED", "", request.diff.expected,
           "An .npy, .npz, raw file, picture or dump that is right.")
      ->required();
  options
      .add("ACTUAL", "", request.diff.actual,
           "What your program has, in any of those forms. A raw file needs no description.")
      ->required();
  options.add("--shape", "1x3x224x224", request.shapes, "The shape of a raw EXPECTED.");
  options.choice("--dtype", names, request.diff.dtype, type_named,
                 "The type of a raw EXPECTED. Default: by its size.");
  options.add("--min-sqnr", "DB", request.min_sqnr_db,
              "The pass mark for floats. Default: 60. Integers must be equal.");
  options.flag("--layers", request.layers, "List the tensors that agree too.");
  options.dumps();
  options.page();
}

Command diff_command() {
  return {
      .name = "diff",
      .summary = "Say how a buffer or a dump differs from what it should be",
      .description =
          "Says how two tensors or dumps differ: in type, layout, channel order, scale or padding, "
          "or else where. Exits with 1 if they do.",
      .examples = {{"The input that works in Python, against the bytes that your program feeds",
                    "plumb diff input.npy input.bin"},
                   {"Two raw files",
                    "plumb diff good.bin bad.bin --shape 1x3x224x224 --dtype float32"},
                   {"Two dumps of every layer", "plumb diff traces_v1/ traces_v2/ --min-sqnr 30"}},
      .declare = declare_diff,
      .job = jobs::diff};
}

void declare_eval(Options& options) {
  options.model();
  options.scoring();
  options.precision();
  options.reference();
  options.quantizer();
  options.target();
  options.data();
  options.device();
  options.runtime();
  options.threads();
  options.page();
}

Command eval_command() {
  return {.name = "eval",
          .summary = "Measure accuracy on labelled data, beside float's",
          .description =
              "Scores a classifier, detector, segmentation or language model. With --precision, "
              "--reference or --on, it compares that with the float model, and gives a confidence "
              "interval.",
          .examples = {{"What INT8 costs a classifier, on one folder of pictures a class",
                        "plumb eval model.onnx --input val/ --scale 1/255 --precision int8 "
                        "--calibrate typical/"},
                       {"A quantized YOLO beside its original",
                        "plumb eval yolo.int8.onnx --reference yolo.onnx --input images/ --labels "
                        "instances.json --scale 1/255 --resize letterbox"},
                       {"A segmentation in float16, as OpenVINO runs it on the GPU",
                        "plumb eval unet.onnx --input images/ --labels masks/ --scale 1/255 "
                        "--precision fp16 --on openvino:GPU"}},
          .declare = declare_eval,
          .job = jobs::eval};
}

void declare_build(Options& options) {
  options.model();
  options.group("Result")
      .add("-o", "OUT.plumb", options.request().output.path, "The engine file to write.")
      ->required();
  options.force();
  options.precision();
  options.quantizer();
  options.data();
  options.verdict();
  options.threads();
}

Command build_command() {
  return {.name = "build",
          .summary = "Write an engine file, which every command and the library take",
          .description =
              "Writes an engine file, which runs on any CPU and remembers the options for "
              "pictures. Given data, it checks first; a failure writes nothing and exits with 1.",
          .examples = {{"An engine as the model is typed", "plumb build model.onnx -o model.plumb"},
                       {"Float16, checked on pictures, and remembering how they are scaled",
                        "plumb build model.onnx --precision fp16 --input photos/ --scale 1/255 -o "
                        "model.plumb"}},
          .declare = declare_build,
          .job = jobs::build};
}

void declare_run(Options& options) {
  jobs::OutputRequest& output = options.request().output;
  options.model();
  options.group("Result").add("-o", "DIR", output.path, "The folder to write to.")->required();
  options.add("--trace", "DIR", output.trace_folder,
              "Also save the inputs and every layer's result, for `diff` or `check --traces`.");
  options.choice(
      "--trace-format", trace_formats(), output.trace_format,
      [](const std::string& word) { return word; }, "How that trace is saved. Default: npy.");
  options.precision();
  options.quantizer();
  options.target();
  options.data();
  options.generation("Save a language model's N likeliest tokens, as 'tokens'.");
  options.device();
  options.threads();
}

Command run_command() {
  return {
      .name = "run",
      .summary = "Run a model on samples, and save its outputs",
      .description = "Writes each sample's outputs as one .npz, with bfloat16 widened to float32.",
      .examples =
          {{"A folder of .npz files, each keyed by input name",
            "plumb run model.onnx --input samples/ -o results/"},
           {"Pictures, scaled to the range -1 to 1",
            "plumb run model.onnx --input photos/ --mean 127.5 --scale 1/127.5 -o results/"},
           {"Two inputs, and a tensor from the middle of the model",
            "plumb run bert.onnx --input ids=ids.npy --input mask=mask.npy --output embeddings -o "
            "results/"}},
      .declare = declare_run,
      .job = jobs::run};
}

void declare_bench(Options& options) {
  jobs::Request& request = options.request();
  options.model();
  options.group("Timing");
  options.add("--runs", "N", request.runs, "Timed runs. Default: about two seconds' worth.");
  options.add("--warm-up", "N", request.warm_up, "Untimed runs after the first. Default: 3.");
  options.flag("--layers", request.layers, "Also time each step.");
  options.precision();
  options.quantizer();
  options.target();
  options.data();
  options.generation("Time a language model's prompt, and N tokens.");
  options.device();
  options.threads();
}

Command bench_command() {
  return {.name = "bench",
          .summary = "Measure a model's latency",
          .description = "Measures latency on the first sample, or on random inputs.",
          .examples = {{"Latency on one thread", "plumb bench model.onnx --threads 1"},
                       {"On a GPU", "plumb bench model.onnx --precision fp16 --device vulkan"},
                       {"Where the time goes, at a size that the model leaves open",
                        "plumb bench model.onnx --shape images=1x3x640x640 --layers"}},
          .declare = declare_bench,
          .job = jobs::bench};
}

void declare_inspect(Options& options) {
  jobs::Request& request = options.request();
  options.model(/*is_required=*/false);
  options.group("Listing");
  options.flag("--layers", request.layers, "List every layer and tensor.");
  options.flag("--operators", options.arguments().lists_operators,
               "Only list the supported operators.");
  options.flag("--devices", request.lists_devices,
               "List the devices, as `plumb inspect` alone does.");
  options.add("--csv", "FILE", request.output.listing,
              "Write TIDL's table of layers, with MACs and weight errors.");
  options.add("--weight-bits", "N", request.quantizer.weight_bits,
              "For that table, from 4 to 16. Default: a TIDL config's, or 8.");
  options.target_options();
  options.data();
}

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show a model's bindings, layers and shapes, and trace shape errors",
          .description =
              "Shows shapes, parameters and unsupported operators without running the model. If "
              "sizes do not fit, it names the node at fault and exits with 1. Exits with 3 if "
              "plumb cannot run the model.",
          .examples = {{"What does this model take and give?", "plumb inspect model.onnx"},
                       {"Does it work at another size?",
                        "plumb inspect model.onnx --shape images=4x3x480x640"},
                       {"Every layer, with the shapes of real data",
                        "plumb inspect model.onnx --input sample.npz --layers"},
                       {"And which GPUs could run it?", "plumb inspect model.onnx --devices"}},
          .declare = declare_inspect,
          .job = jobs::inspect};
}

void declare_convert(Options& options) {
  jobs::EditRequest& edits = options.request().edits;
  options.model();
  options.product("OUT.onnx");
  options.force();
  options.precision();
  options.quantizer();
  options.target();
  options.group("Surgery");
  options.add("--from", "TENSOR", edits.new_inputs,
              "Cut the model here, making this tensor an input. Repeatable.");
  options.add("--add-output", "TENSOR", edits.added_outputs,
              "Add this tensor to the outputs. Repeatable.");
  options.add("--replace", "PATTERN=OP", edits.replacements,
              "Replace each matching name scope with OP or OP(attribute=value,...), checked at 60 "
              "dB or --min-sqnr. Repeatable.");
  options.flag("--fold", edits.fold, "Fold constants, and shapes if every input is fixed.");
  options.data();
  options.verdict();
  options.threads();
}

Command convert_command() {
  return {.name = "convert",
          .summary = "Write a model as ONNX: translated, cut, edited or at another precision",
          .description =
              "Writes standard ONNX, keeping names, metadata and dynamic dimensions unless --shape "
              "fixes them. Given data, it checks first; a failure writes nothing and exits with 1.",
          .examples =
              {{"Float16, with the normalizations in float32",
                "plumb convert model.onnx --precision fp16 --layer-precision '*norm*=fp32' -o "
                "model.fp16.onnx"},
               {"A language model with 4-bit weights, and 8 where they gain most",
                "plumb convert decoder.onnx --precision int4 --input prompts/ --max-divergence 0.1 "
                "-o decoder.int4.onnx"},
               {"The part that computes one tensor",
                "plumb convert model.onnx --output features -o backbone.onnx"},
               {"Every upsample scope as one Resize",
                "plumb convert yolo.pb --replace 'upsample=Resize(mode=nearest)' -o yolo.onnx"}},
          .declare = declare_convert,
          .job = jobs::convert};
}

void declare_completion(Options& options) {
  options.group("Shell")
      .choice(
          "SHELL", shell_names(), options.arguments().shell,
          [](const std::string& word) { return word; },
          "The shell: " + join(shell_names(), ", ") + ".")
      ->required();
}

Command completion_command() {
  return {.name = "completion",
          .summary = "Print a script with which a shell completes plumb's commands",
          .description = "Prints a script with which a shell completes commands and options.",
          .examples = {{"In ~/.bashrc", "source <(plumb completion bash)"},
                       {"In ~/.zshrc, after compinit", "source <(plumb completion zsh)"},
                       {"In ~/.config/fish/config.fish", "plumb completion fish | source"}},
          .declare = declare_completion,
          .print = [](const Arguments& arguments) {
            std::fputs(completion_script(arguments.shell, all_commands()).c_str(), stdout);
          }};
}

Command manual_command() {
  return {.name = "manual",
          .summary = "Print the reference of all commands and options",
          .description = "Prints the reference of all commands, as Markdown.",
          .examples = {{"Find an option", "plumb manual | less"}},
          .declare = [](Options& /*options*/) {},
          .print = [](const Arguments& /*arguments*/) { print_manual(all_commands()); }};
}

}  // namespace

std::vector<Command> all_commands() {
  return {check_command(),   fix_command(),     reduce_command(),     diff_command(),
          eval_command(),    build_command(),   run_command(),        bench_command(),
          inspect_command(), convert_command(), completion_command(), manual_command()};
}

std::vector<OptionInfo> declare(const Command& command, CLI::App& app, Arguments& arguments) {
  app.set_help_flag();  // plumb prints its own help.
  Options options(app, arguments);
  command.declare(options);
  if (command.job != nullptr) {
    options.limits_and_reporting();
  }
  return options.described();
}

std::vector<OptionInfo> options_of(const Command& command) {
  CLI::App app;
  Arguments unused;
  return declare(command, app, unused);
}

}  // namespace plumb::cli
