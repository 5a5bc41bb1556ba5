#include "diagnose/check.h"

#include "diagnose/doubts.h"
#include "diagnose/notes.h"
#include "diagnose/repair.h"

namespace plumb {

std::unique_ptr<RepairSearch> ModelUnderTest::search_repairs(const SampleIds& /*samples*/,
                                                             const RepairOptions& /*options*/) {
  return nullptr;
}

EngineUnderTest::EngineUnderTest(const Graph& original, const Tolerance& tolerance,
                                 Workspace& workspace, const CheckOptions& options)
    : options_(options) {
  const Graph& reference = options.reference ? *options.reference : original;
  comparator_ = std::make_shared<Comparator>(
      workspace, widen(reference, workspace.constants()),
      /*is_trusted=*/coarsest_type(reference) == DType::Float32, tolerance);
}

void EngineUnderTest::add_caveats(CheckResult& result) const {
  doubt_random_data(workspace().samples(), result.doubts);
  doubt_uncompared(result.verdict, result.doubts);
  doubt_reference(options_.reference, result.doubts);
  note_unchecked_outputs(result.verdict, result.notes);
}

CheckResult check(ModelUnderTest& model) {
  CheckResult result{.verdict = model.measure()};
  result.format = model.format();
  model.diagnose(result);
  return result;
}

}  // namespace plumb
