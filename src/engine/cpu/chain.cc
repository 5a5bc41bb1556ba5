#include <algorithm>

#include "engine/cpu/links.h"
#include "kernels/along_axis.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

std::string kernel_name(ChainLink::Kind kind) {
  using Kind = ChainLink::Kind;
  // clang-format off
  switch (kind) {
    case Kind::Formula: return "pointwise";
    case Kind::Planes: return "copy";
    case Kind::Depthwise: return "depthwise";
    case Kind::MaxPool: return "pool";
    case Kind::IntegerPointwise: return "integer conv";
    case Kind::IntegerDepthwise: return "integer depthwise";
    default: return "conv";
  }
  // clang-format on
}

class ChainLowering {
 public:
  /// With `sums_lines`, a mean over the last link's images follows.
  ChainLowering(Lowering& lowering, bool sums_lines)
      : lowering_(lowering), builder_(lowering.builder), sums_lines_(sums_lines) {}

  /// `reader` is the next link, if there is one.
  void add(const Group& group, const ChainLink& link, const ChainLink* reader) {
    const Term result = group.last().outputs[0];
    LinkSite site{lowering_,
                  group,
                  link,
                  lowering_.trace.shape(result),
                  reader == nullptr,
                  reader == nullptr && !sums_lines_,
                  operands_};
    images_ = site.shape[0];
    if (reader != nullptr) {
      site.shape[0] = builder_.threads();
      site.shape[2] = reader->shape.lines_read();
    }
    links_.push_back(link.is_integer() ? lower_integer_link(site) : lower_float_link(site));
    shapes_.push_back(link.shape);
    name_ += (name_.empty() ? "" : " + ") + kernel_name(link.kind);
    macs_ += link.shape.weights == 0 ? 0 : lowering_.trace.macs(*group.head);
  }

  /// Makes the last link sum each line of `result` while it is in the cache. Returns those sums.
  View sum_lines(Term result) {
    const LinkShape shape = shapes_.back();
    View sums = builder_.allocate(DType::Float32, {images_, shape.lines, shape.channels});
    const size_t first = operands_.size();
    operands_.insert(operands_.end(), {lowering_.view(result), sums});
    links_.back().run = [first, shape, compute = std::move(links_.back().run)](
                            const Chain::Task& task, const StepArguments& arguments) {
      compute(task, arguments);
      ThreadPool this_thread(1);
      reduce_columns({Fold::Sum}, {task.end - task.begin, shape.pixels, shape.channels},
                     arguments.floats(first) + task.place * shape.line_size(),
                     arguments.floats(first + 1) + task.place * shape.channels, this_thread);
    };
    return sums;
  }

  void emit() && {
    const int64_t link_scratch =
        std::ranges::max(links_, {}, &LoweredLink::scratch_size).scratch_size;
    Chain chain(images_, std::move(shapes_), link_scratch, builder_.threads());
    const size_t scratch = operands_.size();
    operands_.push_back(builder_.allocate(DType::Float32, {chain.scratch_size()}));
    auto run = [chain = std::move(chain), links = std::move(links_),
                scratch](const StepArguments& arguments) {
      chain.run([&](const Chain::Task& task) { links[task.link].run(task, arguments); },
                arguments.floats(scratch), arguments.pool);
    };
    builder_.emit(std::move(name_), operands_, std::move(run), macs_);
  }

 private:
  Lowering& lowering_;
  PlanBuilder& builder_;
  bool sums_lines_;
  int64_t images_ = 0;
  std::vector<View> operands_;
  std::vector<LinkShape> shapes_;
  std::vector<LoweredLink> links_;
  std::string name_;
  int64_t macs_ = 0;
};

}  // namespace

bool lower_chain(Lowering& lowering, const Group& group) {
  const std::optional<ChainLink> own = link_of(lowering, group);
  if (group.earlier.empty() && (!own || own->kind != ChainLink::Kind::Thin)) {
    return false;
  }
  std::vector<const Group*> groups;
  std::vector<ChainLink> links;
  for (const Group& earlier : group.earlier) {
    groups.push_back(&earlier);
    links.push_back(link_of(lowering, earlier).value());
  }
  if (own) {
    groups.push_back(&group);
    links.push_back(*own);
  }

  const bool ends_in_mean = !own;
  ChainLowering chain(lowering, ends_in_mean);
  for (size_t i = 0; i < links.size(); ++i) {
    chain.add(*groups[i], links[i], i + 1 < links.size() ? &links[i + 1] : nullptr);
  }
  const View sums = ends_in_mean ? chain.sum_lines(group.head->inputs[0]) : View();
  std::move(chain).emit();
  if (ends_in_mean) {
    lower_mean_of_lines(lowering, *group.head, sums);
  }
  return true;
}

}  // namespace plumb
