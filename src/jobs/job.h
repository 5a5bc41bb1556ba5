#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jobs/jobs.h"
#include "kernels/thread_pool.h"

namespace plumb::jobs {

/// What every job has while it runs.
class Job {
 public:
  Job(const std::string& command, const Request& asked);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// As the user made it.
  const Request& given() const { return given_; }

  /// The request with defaults filled in from a vendor's project, if there is one.
  const Request& request() const { return request_; }

  /// Null for an ordinary model without a target's options.
  const Project* project() const { return project_.get(); }

  /// The one that was named, or else that of the runtime or the project, or else plumb's own.
  const Target& target() const { return *target_; }

  Report& report() { return report_; }
  Model& model() { return model_; }
  ThreadPool& pool();

  /// What runs the model. References, calibration and searches stay on the CPU.
  const std::shared_ptr<const Backend>& backend() const { return report_.backend; }

  /// Fails if the model, once read, does not suit the project or the target.
  void review_model();

  /// The data on which the model is checked. Defaults to the calibration data.
  const DataSource& judged_data() const {
    return request_.data.is_given() ? request_.data : request_.calibration;
  }

  /// `images` with the request's changes.
  ImageOptions images(ImageOptions images) const;
  DataOptions data_options(const DataSource& data, bool rounds) const;
  DumpOptions dump_options() const;

  /// Opens samples, which live as long as the job. Their notes go into its report.
  const OpenedSamples& open(const Graph& graph, const DataSource& data, bool rounds);

  /// Whether the model has inputs and there is no data for them.
  bool lacks_data() const { return !judged_data().is_given() && !model_.graph.inputs().empty(); }

  /// Fails, saying that `purpose` needs it, if the model has inputs and there is no data.
  void require_data(std::string_view purpose) const;

  void note(std::string text) { report_.notes.push_back(std::move(text)); }
  void note(const std::vector<std::string>& texts) {
    report_.notes.insert(report_.notes.end(), texts.begin(), texts.end());
  }

  /// The report, with every note, each once.
  Report finish() &&;

 private:
  void guard_files() const;
  void take_target_options();
  void apply_project();
  void choose_target();
  void open_device();

  const Request& given_;
  Request request_;
  std::unique_ptr<Project> project_;
  const Target* target_ = nullptr;
  Report report_;
  Model model_;
  std::optional<ThreadPool> pool_;
  std::vector<std::unique_ptr<OpenedSamples>> samples_;
};

/// Runs `work` within the request's limits on memory and time. A shape error is rethrown as a
/// `ShapeError`.
Report run_job(const std::string& command, const Request& request, void (*work)(Job&));

}  // namespace plumb::jobs
