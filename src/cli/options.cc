#include "cli/options.h"

#include "api/plugins.h"
#include "api/workflow.h"
#include "cli/caffe_sizes.h"
#include "cli/limit_options.h"
#include "data/resample.h"
#include "formats/caffe/load_caffe.h"
#include "formats/load_model.h"
#include "formats/tidl/config.h"
#include "graph/rewrite.h"
#include "kernels/thread_pool.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

/// `names` are the option's choices, in the order of the enumeration.
template <typename Enum>
Enum chosen_among(std::span<const std::string_view> names, const std::string& name) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
}

void choose_resizing(const Arguments& arguments, ImageOptions& pictures) {
  if (arguments.has("--resize")) {
    pictures.resize = chosen_among<ResizeMode>(kResizeModeNames, arguments.text("--resize"));
    pictures.shorter_side = pictures.resize == ResizeMode::Crop ? pictures.shorter_side : 0;
  }
  pictures.shorter_side =
      arguments.integer("--shorter-side", 0, kLongestShorterSide).value_or(pictures.shorter_side);
  if (pictures.shorter_side > 0) {
    if (arguments.text("--resize", "crop") != "crop") {
      fail(ErrorKind::Usage,
           "--shorter-side crops, and so contradicts --resize {}; drop one of them",
           arguments.text("--resize"));
    }
    pictures.resize = ResizeMode::Crop;
  }
  if (arguments.has("--resize-filter")) {
    pictures.filter =
        chosen_among<ResizeFilter>(kResizeFilterNames, arguments.text("--resize-filter"));
  }
}

Model load_as_asked(const Arguments& arguments, bool structure_only) {
  const std::string path = arguments.text("MODEL");
  const LoadOptions options{.weights = arguments.text("--weights"),
                            .outputs = arguments.all("--output"),
                            .added_outputs = arguments.all("--add-output"),
                            .new_inputs = arguments.all("--from"),
                            .structure_only = structure_only,
                            .plugins = chosen_plugins(arguments),
                            .limits = chosen_limits(arguments)};
  // A config gives the size itself, unless --shape does.
  const bool is_resized =
      is_prototxt(path) || (arguments.has("--shape") && tidl::Config::read(path));
  Model model = is_resized ? load_caffe_for_data(path, options, chosen_data(arguments, Model()))
                           : load_model(path, options);
  arguments.files().will_read(model.files);
  if (!options.outputs.empty()) {
    model.graph = within("--output", [&] { return extract_outputs(model.graph, options.outputs); });
  }
  return model;
}

bool has_text(const Json& array, const std::string& text) {
  const auto& items = std::get<Json::Array>(array.content());
  return std::any_of(items.begin(), items.end(), [&](const Json& item) {
    return std::get<std::string>(item.content()) == text;
  });
}

}  // namespace

OptionGroup model_options() {
  return {"Model",
          {{.name = "MODEL",
            .help = "An ONNX file, a Caffe .prototxt, a frozen TensorFlow graph, an engine file or "
                    "a TIDL import config.",
            .required = true},
           {.name = "--weights",
            .value = "FILE",
            .help = "The .caffemodel that goes with a .prototxt."},
           {.name = "--output",
            .value = "TENSOR",
            .help = "Take this tensor as an output, in place of the model's own.",
            .repeatable = true},
           {.name = "--plugin",
            .value = "FILE",
            .help = "A shared library that supplies operators. Loading it runs its code.",
            .repeatable = true}}};
}

PluginSet chosen_plugins(const Arguments& arguments) {
  PluginSet plugins;
  for (const std::string& path : arguments.all("--plugin")) {
    add_plugin_file(plugins, path);
  }
  return plugins;
}

Model load_chosen_model(const Arguments& arguments) {
  return load_as_asked(arguments, false);
}

Model load_model_to_describe(const Arguments& arguments) {
  return load_as_asked(arguments, true);
}

Model load_simplified_model(const Arguments& arguments) {
  Model model = load_chosen_model(arguments);
  within(arguments.text("MODEL"), [&] { simplify_once(model); });
  return model;
}

OptionGroup data_options() {
  return {
      "Data",
      {{.name = "--input",
        .value = "[NAME=]PATH",
        .help = "Samples: an .npz, .npy, raw file, picture, list of files or ONNX test_data_set "
                "folder, a folder of them, or a TIDL inference config. NAME says which input they "
                "are for.",
        .repeatable = true},
       {.name = "--shape",
        .value = "[NAME=]1x3x224x224",
        .help = "Sizes that neither the model nor the data give, or new ones for a Caffe network.",
        .repeatable = true},
       {.name = "--round-inputs",
        .help = "Round wider floats for a float16 or bfloat16 input, instead of refusing them."},
       {.name = "--mean",
        .value = "M[,M,M]",
        .help = "Pictures become (pixel - mean) * scale, from pixels of 0 to 255. Default: 0."},
       {.name = "--scale",
        .value = "S[,S,S]",
        .help = "The scale in that formula. It may be a fraction, such as 1/255. Default: 1."},
       {.name = "--channel-order",
        .help = "The order that the model wants, and that --mean and --scale follow. Default: rgb.",
        .choices = {"rgb", "bgr"}},
       {.name = "--resize",
        .help = "How a picture is fitted to the input. Default: stretch.",
        .choices = {kResizeModeNames.begin(), kResizeModeNames.end()}},
       {.name = "--shorter-side",
        .value = "N",
        .help = "Scale a picture until its shorter side is N and keep the centre, as torchvision's "
                "Resize(N) and CenterCrop do."},
       {.name = "--resize-filter",
        .help = "Pillow's bilinear or bicubic filter, or OpenCV's INTER_LINEAR. Default: bilinear.",
        .choices = {kResizeFilterNames.begin(), kResizeFilterNames.end()}}}};
}

ImageOptions chosen_pictures(const Arguments& arguments, const Model& model) {
  ImageOptions pictures = model.pictures;
  if (arguments.has("--mean")) {
    pictures.mean = arguments.numbers("--mean");
  }
  if (arguments.has("--scale")) {
    pictures.scale = arguments.numbers("--scale");
  }
  if (arguments.has("--channel-order")) {
    const bool is_bgr = arguments.text("--channel-order") == "bgr";
    pictures.channel_order = is_bgr ? ChannelOrder::Bgr : ChannelOrder::Rgb;
  }
  choose_resizing(arguments, pictures);
  return pictures;
}

DataOptions chosen_data(const Arguments& arguments, const Model& model) {
  return {.inputs = arguments.all("--input"),
          .shapes = arguments.all("--shape"),
          .pictures = chosen_pictures(arguments, model),
          .usual_images = model.pictures,
          .round_to_narrow = arguments.has("--round-inputs"),
          .guard = &arguments.files()};
}

DataOptions judged_data(const Arguments& arguments, const Model& model) {
  DataOptions data = chosen_data(arguments, model);
  data.round_to_narrow = true;
  if (data.inputs.empty()) {
    data.inputs = arguments.all("--calibrate");
  }
  return data;
}

OptionGroup runtime_options() {
  return {"Threads",
          {{.name = "--threads",
            .value = "N",
            .help = "How many to run on. Default: one for each available CPU."}}};
}

int chosen_threads(const Arguments& arguments) {
  const std::optional<int64_t> chosen = arguments.integer("--threads", 1, ThreadPool::kMaxThreads);
  return static_cast<int>(chosen.value_or(ThreadPool::default_threads()));
}

void report_notes(const Invocation& invocation, const std::vector<std::string>& notes) {
  Json& listed = invocation.report["notes"];
  if (std::holds_alternative<std::monostate>(listed.content())) {
    listed = Json::array();
  }
  for (const std::string& note : notes) {
    // A file that serves as model and data, or for two kinds of data, has its notes twice.
    if (!has_text(listed, note)) {
      invocation.out.note(note);
      listed.push_back(note);
    }
  }
}

void report_notes_apart(const Invocation& invocation,
                        const std::vector<std::vector<std::string>>& lists) {
  std::vector<std::string> notes;
  for (const std::vector<std::string>& list : lists) {
    notes.insert(notes.end(), list.begin(), list.end());
  }
  if (!notes.empty()) {
    invocation.out.line();
  }
  report_notes(invocation, notes);
}

}  // namespace plumb::cli
