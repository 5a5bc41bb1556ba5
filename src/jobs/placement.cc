#include "jobs/placement.h"

#include "generation/generator.h"

namespace plumb::jobs {

void report_placement(Job& job, const std::function<std::vector<StepProfile>()>& profile) {
  std::optional<DeviceSummary>& device = job.report().device;
  if (!device || Budget::is_spent()) {
    return;
  }
  device->is_of_token = job.request().generate.has_value();
  try {
    device->placement = placement_of(profile(), device->info);
  } catch (const Error& error) {
    if (!may_be_of_length(error)) {
      throw;
    }
    job.note(fmt::format("which nodes run on the device could not be told: {}", error.what()));
  }
}

void report_placement(Job& job, const Graph& typed, Workspace& workspace,
                      const Continuations* prompts) {
  report_placement(job, [&] {
    const Engine engine = workspace.build_with(typed, {.backend = job.backend()});
    if (prompts == nullptr) {
      return Context(engine, job.pool()).profile(workspace.feed(typed, workspace.load(0)));
    }
    Generator generator(engine, job.pool());
    generator.start(prompts->inputs_of({}, typed, generator.decoder()));
    return generator.profile();
  });
}

void report_placement(Job& job, const ModelUnderTest& model, Testbed& testbed,
                      CheckResult& result) {
  const std::optional<DeviceSummary>& device = job.report().device;
  if (!device) {
    return;
  }
  report_placement(job, model.graph(), testbed.workspace(), testbed.continuations());
  if (device->placement && device->placement->is_all_on_cpu()) {
    result.doubts.push_back({Doubt::Kind::OtherDevice,
                             "Every node ran on the CPU, so nothing is known of the device.",
                             "Leave out <<device>>, or try another precision."});
  }
}

}  // namespace plumb::jobs
