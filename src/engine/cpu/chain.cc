#include "kernels/chain.h"

#include "engine/cpu/chaining.h"
#include "engine/cpu/products.h"
#include "kernels/thin_conv.h"

namespace plumb {
namespace {

using LinkKind = ChainLink::Kind;

/// Where a link's arguments are among the step's operands.
struct LinkOperands {
  size_t weights = 0;  // and then the result
  std::optional<Tail> tail;

  Chain::LinkArguments bind(const StepArguments& arguments) const {
    return {arguments.floats(weights), arguments.floats(weights + 1),
            tail ? tail->finish(arguments) : Finish(),
            tail ? tail->epilogue(arguments) : Epilogue()};
  }
};

class ChainLowering {
 public:
  ChainLowering(Lowering& lowering, const Group& first, LinkKind kind)
      : lowering_(lowering),
        builder_(lowering.builder),
        image_(readable(lowering.view(first.head->inputs[0]), kind)),
        operands_{image_} {}

  /// `reader` is the next link, if there is one.
  void add(const Group& group, const ChainLink& link, const ChainLink* reader) {
    const Trace::Step& step = *group.head;
    Shape shape = lowering_.trace.shape(step.outputs[0]);
    if (reader != nullptr) {
      shape[0] = builder_.threads();
      shape[2] = reader->shape.lines_read();
    }
    ProductResult result = conv_result(lowering_, step, shape);
    result.takes_residual = reader == nullptr && link.kind != LinkKind::Depthwise;

    LinkOperands& operands = link_operands_.emplace_back();
    operands.weights = operands_.size();
    operands_.insert(operands_.end(), {weights_of(step, link.kind), result.view});
    if (link.kind == LinkKind::MaxPool) {
      lowering_.define(step.outputs[0], result.view);
    } else {
      operands.tail.emplace(lowering_, group, result, operands_);
    }
    links_.push_back(kernel_of(link));
    name_ += (name_.empty() ? "" : " + ") + name_of(link.kind);
    macs_ += link.kind == LinkKind::MaxPool ? 0 : lowering_.trace.macs(step);
    image_ = result.view;
  }

  void emit() && {
    Chain chain(operands_[0].extent(0), std::move(links_), builder_.threads());
    const size_t scratch = operands_.size();
    operands_.push_back(builder_.allocate(DType::Float32, {chain.scratch_size()}));
    auto run = [chain = std::move(chain), links = std::move(link_operands_),
                scratch](const StepArguments& arguments) {
      Chain::Arguments bound{arguments.floats(0), arguments.floats(scratch)};
      for (size_t i = 0; i < links.size(); ++i) {
        bound.links[i] = links[i].bind(arguments);
      }
      chain.run(bound, arguments.pool);
    };
    builder_.emit(std::move(name_), operands_, std::move(run), macs_);
  }

 private:
  static std::string name_of(LinkKind kind) {
    return kind == LinkKind::MaxPool ? "pool" : kind == LinkKind::Depthwise ? "depthwise" : "conv";
  }

  View readable(const View& image, LinkKind kind) const {
    if (kind != LinkKind::Thin) {
      return with_contiguous_channels(builder_, image);
    }
    const bool is_interleaved = image.is_contiguous(1) && image.strides[3] == image.shape[1];
    return is_interleaved || image.strides[3] == 1 ? image : builder_.dense(image);
  }

  View weights_of(const Trace::Step& step, LinkKind kind) const {
    if (kind == LinkKind::MaxPool) {
      return {};
    }
    const View weights = lowering_.view(step.inputs[1]);
    return kind == LinkKind::Depthwise ? filters_by_tap(builder_, weights)
                                       : packed_filters(builder_, weights, 1);
  }

  Chain::Link kernel_of(const ChainLink& link) const {
    if (link.kind == LinkKind::Pointwise) {
      return {link.shape, pointwise_link(link.shape, image_.strides[2], image_.strides[3])};
    }
    const SlidingWindow window = sliding_window(
        link.kind == LinkKind::MaxPool ? SlidingWindow::Kind::Max : SlidingWindow::Kind::Weighted,
        link.window, image_);
    if (link.kind == LinkKind::Thin) {
      const ThinConv conv(window, image_.strides[1], link.shape.channels);
      return {link.shape, [conv](const LineTask& task) { conv.run(task); }, conv.scratch_size()};
    }
    return {link.shape, [window](const LineTask& task) { window.run(task); }};
  }

  Lowering& lowering_;
  PlanBuilder& builder_;
  View image_;  // that the next link reads
  std::vector<View> operands_;
  std::vector<Chain::Link> links_;
  std::vector<LinkOperands> link_operands_;
  std::string name_;
  int64_t macs_ = 0;
};

}  // namespace

bool lower_chain(Lowering& lowering, const Group& group) {
  const std::optional<ChainLink> last = link_of(lowering, group);
  if (!last || (group.earlier.empty() && last->kind != LinkKind::Thin)) {
    return false;
  }
  std::vector<ChainLink> links;
  for (const Group& earlier : group.earlier) {
    links.push_back(link_of(lowering, earlier).value());
  }
  links.push_back(*last);

  ChainLowering chain(lowering, group.earlier.empty() ? group : group.earlier[0], links[0].kind);
  for (size_t i = 0; i < group.earlier.size(); ++i) {
    chain.add(group.earlier[i], links[i], &links[i + 1]);
  }
  chain.add(group, *last, nullptr);
  std::move(chain).emit();
  return true;
}

}  // namespace plumb
