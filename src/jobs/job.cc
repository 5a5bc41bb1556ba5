#include "jobs/job.h"

#include <algorithm>

#include "data/paths.h"
#include "jobs/inspect.h"
#include "jobs/unused_options.h"
#include "jobs/validate.h"
#include "precision/quantized.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

/// A job that is stopped keeps whatever its report holds by then.
void work_within_budget(Job& job, void (*work)(Job&)) {
  Report& report = job.report();
  try {
    work(job);
  } catch (const Stopped&) {
    report.lacks_verdict = !report.check;
  }
  report.cut_short = Budget::cut_short();
}

}  // namespace

Job::Job(const std::string& command, const Request& asked)
    : given_(asked),
      request_(asked),
      report_{.command = command,
              .lists_all = asked.layers,
              .redactor = {asked.runtime.choice, asked.runtime.settings},
              .memory = MemoryScope::account()} {
  guard_files();
  apply_project();
  validate(command, given_, request_);
  choose_target();
  open_device();
}

/// Registers the files that the request names. Those that they refer to, such as weights and listed
/// samples, are registered as they are found.
void Job::guard_files() const {
  const Request& asked = given_;
  std::vector<std::string> read = {
      asked.model.path,       asked.model.weights,   asked.reference ? asked.reference->path : "",
      asked.scoring.labels,   asked.scoring.classes, asked.target_options,
      asked.load_calibration, asked.traces,          asked.dumps.layer_info,
      asked.diff.expected,    asked.diff.actual,     asked.runtime.python.value_or("")};
  for (const DataSource* data : {&asked.data, &asked.calibration}) {
    for (const std::string& word : data->paths) {
      read.push_back(path_of_input(word));
    }
  }
  std::erase(read, "");
  for (const std::string& path : read) {
    asked.guard->will_read(path);
    for (const Target* target : vendor_targets()) {
      asked.guard->will_read(target->named_files(path));
    }
  }
  const OutputRequest& output = asked.output;
  for (const auto& [path, option] : {std::pair(&output.path, "<<o>>"),
                                     {&output.listing, "<<csv>>"},
                                     {&asked.save_calibration, "<<save-calibration>>"},
                                     {&output.calibration_cache, "<<calibration-cache>>"}}) {
    if (!path->empty()) {
      asked.guard->will_write(*path, option);
    }
  }
}

void Job::take_target_options() {
  if (project_) {
    fail(ErrorKind::Usage, "{} has settings of its own; give <<target-options>> the model itself",
         request_.model.path);
  }
  const Target& target = request_.target.empty() ? target_with(&TargetTraits::takes_options)
                                                 : target_named(request_.target);
  refuse_if(!target.traits().takes_options, target.traits().title, "<<target-options>>");
  project_ = target.open_options(request_.target_options);
}

void Job::apply_project() {
  project_ = open_project(request_.model.path);
  if (!request_.target_options.empty()) {
    take_target_options();
  }
  if (!project_) {
    return;
  }
  if (!request_.precision.format) {
    request_.precision.format = project_->format();
  }
  // `convert` does not take the project's data as `data`, since that would ask for a check.
  for (DataSource* data :
       {&request_.calibration, report_.command == "convert" ? nullptr : &request_.data}) {
    if (data != nullptr && !data->is_given() && project_->has_data()) {
      data->paths = {request_.model.path};
    }
  }
}

void Job::choose_target() {
  const Target* runner = target_running(request_.runtime);
  // Options for a target name it, as `target` does, unless the request asks for floats.
  const bool is_named_by_options =
      !request_.target_options.empty() &&
      (request_.precision.is_quantized() || (!request_.precision.format && runner == nullptr));
  if (is_named_by_options) {
    target_ = &project_->target();
  } else if (request_.target.empty() && runner != nullptr) {
    target_ = &runner->delegate(request_.runtime.argument());
  } else if (request_.target.empty() && project_ && request_.precision.is_quantized()) {
    target_ = &project_->target();
  } else {
    target_ = &target_named(request_.target);
  }
}

void Job::open_device() {
  if (!request_.device.empty()) {
    report_.backend = within("<<device>>", [&] { return open_backend(request_.device); });
    report_.device = {report_.backend->device()};
  }
}

void Job::review_model() {
  if (project_) {
    note(project_->review(model_));
    return;
  }
  const bool is_run_as_typed =
      !request_.precision.format && request_.traces.empty() && report_.command != "inspect";
  if (is_run_as_typed && !target_named(request_.target).traits().has_floats &&
      !is_quantized(model_.graph)) {
    fail(ErrorKind::Usage,
         "<<for {}>> needs an integer precision or a quantized model; add <<precision int8>>, "
         "int12 or int16",
         request_.target);
  }
}

ThreadPool& Job::pool() {
  return pool_ ? *pool_ : pool_.emplace(request_.threads.value_or(ThreadPool::default_threads()));
}

ImageOptions Job::images(ImageOptions images) const {
  const ImageRequest& asked = request_.images;
  images.mean = asked.mean.value_or(images.mean);
  images.scale = asked.scale.value_or(images.scale);
  images.channel_order = asked.channel_order.value_or(images.channel_order);
  images.filter = asked.filter.value_or(images.filter);
  const bool may_crop = asked.resize.value_or(ResizeMode::Crop) == ResizeMode::Crop;
  images.shorter_side = asked.shorter_side.value_or(may_crop ? images.shorter_side : 0);
  images.resize = images.shorter_side > 0 ? ResizeMode::Crop : asked.resize.value_or(images.resize);
  return images;
}

DataOptions Job::data_options(const DataSource& data, bool rounds) const {
  const ImageOptions chosen = images(model_.pictures);
  // An engine file stores the options for images, so they have a use whatever the data is.
  const bool may_go_unused =
      request_.images.may_go_unused || extension_of(request_.output.path) == ".plumb";
  return {.inputs = data.paths,
          .shapes = request_.shapes,
          .pictures = chosen,
          .usual_images = may_go_unused ? chosen : model_.pictures,
          .round_to_narrow = rounds || request_.rounds_inputs,
          .formats = sample_formats(),
          .guard = request_.guard.get()};
}

DumpOptions Job::dump_options() const {
  DumpOptions options = request_.dumps;
  options.limits = request_.limits;
  options.formats = dump_formats();
  options.guard = request_.guard.get();
  return options;
}

const OpenedSamples& Job::open(const Graph& graph, const DataSource& data, bool rounds) {
  return *samples_.emplace_back(data.open ? data.open(graph)
                                          : open_samples(graph, data_options(data, rounds)));
}

void Job::require_data(std::string_view purpose) const {
  if (lacks_data()) {
    fail(ErrorKind::Usage, "{}; name some with <<input PATH>>", purpose);
  }
}

Report Job::finish() && {
  std::vector<std::vector<std::string>> lists = {
      report_.check ? report_.check->notes : std::vector<std::string>(), report_.advice.notes,
      std::move(report_.notes), model_.notes};
  for (const std::unique_ptr<OpenedSamples>& samples : samples_) {
    lists.push_back(samples->notes());
  }
  lists.push_back(notes_on_unused_options(report_.command, given_, request_));
  report_.notes.clear();
  for (const std::vector<std::string>& list : lists) {
    for (const std::string& text : list) {
      // A file that serves as model and data, or for two kinds of data, has its notes twice.
      if (std::count(report_.notes.begin(), report_.notes.end(), text) == 0) {
        note(text);
      }
    }
  }
  report_.page["subject"] = name_of_path(request_.model.path + request_.diff.actual);
  return std::move(report_);
}

Report run_job(const std::string& command, const Request& request, void (*work)(Job&)) {
  const MemoryScope memory(request.limits.memory_bytes,
                           request.owns_process ? Counted::Process : Counted::Job);
  const Budget budget(request.time_limit, request.listener.should_stop);
  try {
    Job job(command, request);
    work_within_budget(job, work);
    return std::move(job).finish();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadShape) {
      throw;
    }
    throw ShapeError(error, explain_shape_error(command, request));
  }
}

}  // namespace plumb::jobs
