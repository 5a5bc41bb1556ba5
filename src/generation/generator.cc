#include "generation/generator.h"

#include <algorithm>
#include <cmath>

#include "data/decoder_inputs.h"
#include "generation/length_limit.h"
#include "generation/plain_forms.h"
#include "generation/step_runner.h"
#include "kernels/statistics.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// The shapes that stay the same through a generation, for which its graphs are made.
std::vector<Shape> steady_shapes(const DecoderBindings& decoder, const Tensors& sequence) {
  std::vector<Shape> shapes;
  for (const Tensor& input : step_of(decoder, sequence, 0, 1)) {
    shapes.push_back(input.shape());
  }
  return shapes;
}

bool takes_one_token(const DecoderBindings& decoder) {
  const std::optional<DeclaredShape>& shape = decoder.inputs[decoder.tokens].declared;
  return shape && shape->size() == 2 && shape->back().size == 1;
}

int64_t bytes_of_constants(const Graph& graph) {
  int64_t bytes = 0;
  for (const Value& value : graph.values()) {
    bytes += value.constant ? static_cast<int64_t>(value.constant.byte_size()) : 0;
  }
  return bytes;
}

}  // namespace

/// The graphs that run a generation: one, or for a merged model one for the first step and one for
/// the others.
class Generator::Stages {
 public:
  Stages(const Generator& owner, const Tensors& sequence)
      : owner_(owner), decoder_(owner.decoder_), shapes_(steady_shapes(decoder_, sequence)) {
    const Graph& graph = owner.engine_.graph();
    std::vector<Graph> graphs;
    if (decoder_.cache_flag == kNone) {
      kinds_ = {takes_one_token(decoder_) ? StepKind::OneToken : StepKind::Any};
      graphs = {graph};
    } else {
      kinds_ = {StepKind::First, StepKind::OneToken};
      graphs = {with_branch(graph, decoder_, false), with_branch(graph, decoder_, true)};
    }
    std::vector<StepGraph> steps = with_cache(graphs, sequence);
    keeps_cache_ = !steps.empty();
    for (size_t i = 0; i < graphs.size() && !keeps_cache_; ++i) {
      cache_ = {};
      steps.push_back(StepGraph::as_exported(graphs[i], decoder_, kinds_[i]));
    }
    EngineOptions options = owner.engine_.options();
    options.packs_weights = false;  // A step reads each weight once, so packing would gain nothing.
    for (StepGraph& step : steps) {
      runners_.push_back(std::make_unique<StepRunner>(std::move(step), options, owner.pool_));
    }
  }

  bool suit(const Tensors& sequence) const { return steady_shapes(decoder_, sequence) == shapes_; }
  bool keeps_cache() const { return keeps_cache_; }

  void require_room(int64_t tokens) const {
    if (limit_ && tokens > limit_->tokens) {
      fail(ErrorKind::Limit,
           "the sequence would have {}, but the model has positions for only {}, in the table of "
           "{}; shorten the prompt, or generate fewer",
           counted(tokens, "token"), with_commas(limit_->tokens), limit_->node);
    }
    const Graph& graph = owner_.engine_.graph();
    graph.limits().require_memory(
        weight_bytes_ + cache_bytes(tokens),
        fmt::format("the weights, with a cache for {},", counted(tokens, "token")));
  }

  /// How many of the `count` tokens that follow `past` the next step takes.
  StepLengths next_step(int64_t past, int64_t count) const {
    const StepKind kind = kinds_[past > 0 ? kinds_.size() - 1 : 0];
    if (kind == StepKind::OneToken) {
      return {1, past};
    }
    // A first chunk could fall on another side of a threshold than the whole prompt does.
    const bool is_whole = kind == StepKind::First || has_switch_;
    return {is_whole ? count : std::min(count, owner_.options_.chunk), past};
  }

  StepRunner& begin_step(StepLengths lengths) {
    cache_.begin_step(lengths);
    return lengths.past > 0 ? *runners_.back() : *runners_.front();
  }

 private:
  /// Empty unless all of the graphs can keep the cache, and in the same form.
  std::vector<StepGraph> with_cache(const std::vector<Graph>& graphs, const Tensors& sequence) {
    std::vector<StepGraph> steps;
    for (size_t i = 0; i < graphs.size(); ++i) {
      const Graph plain = with_attention_spelled_out(graphs[i]);
      const LengthProbe probe(plain, decoder_, sequence, kinds_[i]);
      has_switch_ = has_switch_ || probe.has_switch();
      limit_ = limit_ ? limit_ : find_length_limit(probe);
      std::optional<StepGraph> step =
          owner_.options_.keeps_cache
              ? StepGraph::with_cache(probe, decoder_, kinds_[i], cache_, owner_.pool_)
              : std::nullopt;
      if (!step || (i > 0 && step->conversions != steps.front().conversions)) {
        return {};
      }
      steps.push_back(std::move(*step));
    }
    return steps;
  }

  /// A cache that is fed back is held twice, as past and as present.
  int64_t cache_bytes(int64_t tokens) const {
    int64_t bytes = cache_.bytes_for(tokens);
    for (const CachePair& pair : decoder_.caches) {
      if (!keeps_cache_ && pair.kind == CachePair::Kind::Growing) {
        Shape shape = shapes_[pair.past];
        shape[pair.length_axis] = 1;
        bytes += 2 * tokens * element_count(shape) *
                 static_cast<int64_t>(size_of(decoder_.inputs[pair.past].dtype));
      }
    }
    return bytes;
  }

  const Generator& owner_;
  const DecoderBindings& decoder_;
  std::vector<Shape> shapes_;
  int64_t weight_bytes_ = bytes_of_constants(owner_.engine_.graph());
  std::vector<StepKind> kinds_;
  std::optional<LengthLimit> limit_;
  KvCache cache_;
  bool keeps_cache_ = false;
  bool has_switch_ = false;
  std::vector<std::unique_ptr<StepRunner>> runners_;
};

Generator::Generator(const Engine& engine, ThreadPool& pool, const GeneratorOptions& options)
    : engine_(engine), pool_(pool), options_(options), decoder_(require_decoder(engine.graph())) {}

Generator::~Generator() = default;

int64_t Generator::length() const {
  return sequence_.empty() ? 0 : length_of(decoder_, sequence_);
}

bool Generator::keeps_cache() const {
  return stages_ && stages_->keeps_cache();
}

Tensor Generator::start(Tensors prompt, int64_t to_follow) {
  sequence_.clear();
  state_.clear();
  prompt = complete_inputs(decoder_, std::move(prompt));
  require_prompt(decoder_, prompt);
  if (!stages_ || !stages_->suit(prompt)) {
    stages_ = nullptr;
    stages_ = std::make_unique<Stages>(*this, prompt);
  }
  stages_->require_room(length_of(decoder_, prompt) + to_follow);
  Tensors state(prompt.size());
  return advance(std::move(prompt), 0, std::move(state));
}

Tensor Generator::append(const Tensor& tokens) {
  if (sequence_.empty()) {
    fail(ErrorKind::Usage, "there is no sequence to continue; start one with a prompt");
  }
  const int64_t batch = batch_of(decoder_, sequence_);
  if (!is_integer(tokens.dtype()) || tokens.rank() != 2 || tokens.shape().front() != batch ||
      tokens.size() == 0) {
    fail(ErrorKind::Usage, "the tokens are {} of shape {}, but must be integers, {} x count",
         name_of(tokens.dtype()), to_string(tokens.shape()), batch);
  }
  stages_->require_room(length() + tokens.shape().back());
  return advance(continued(decoder_, sequence_, tokens), length(), state_);
}

Tensor Generator::advance(Tensors sequence, int64_t begin, Tensors state) {
  Tensor logits;
  for (const int64_t end = length_of(decoder_, sequence); begin < end;) {
    const StepLengths step = stages_->next_step(begin, end - begin);
    logits = {};  // so that the next step can use its memory again
    logits = stages_->begin_step(step).run(step_of(decoder_, sequence, begin, step.total()), step,
                                           state);
    begin = step.total();
  }
  sequence_ = std::move(sequence);
  state_ = std::move(state);
  return logits;
}

std::vector<StepProfile> Generator::profile() {
  // A cache that stays in place can run its last token again, and one that is fed back cannot.
  const StepLengths step{1, length() - (keeps_cache() ? 1 : 0)};
  const Tensor more(DType::Int64, {batch_of(decoder_, sequence_), 1});
  return stages_->begin_step(step).profile(
      step_of(decoder_, continued(decoder_, sequence_, more), step.past, step.total()), step,
      state_);
}

Tensor likeliest_tokens(const Tensor& logits) {
  const auto vocabulary = static_cast<size_t>(logits.shape().back());
  std::vector<int64_t> tokens;
  for (std::span rest = logits.values<float>(); !rest.empty(); rest = rest.subspan(vocabulary)) {
    const std::span row = rest.first(vocabulary);
    if (summarize(row.data(), row.size()).nans > 0) {
      fail(ErrorKind::Usage,
           "the logits hold NaN, so no token is the likeliest; <<plumb check>> finds the cause");
    }
    tokens.push_back(position_of_largest(row));
  }
  return Tensor::of({std::ssize(tokens), 1}, tokens);
}

Tensor generate_greedily(Generator& generator, Tensors prompt, const GreedyOptions& options) {
  const auto stops = [&](int64_t token) {
    return std::ranges::count(options.stop_tokens, token) > 0;
  };
  if (options.count < 1 || options.count > kMaxElements) {
    fail(ErrorKind::Usage, "the count of tokens must be from 1 to {}; found {}",
         with_commas(kMaxElements), options.count);
  }
  Tensor next = likeliest_tokens(generator.start(std::move(prompt), options.count - 1));
  std::vector<std::vector<int64_t>> rows(static_cast<size_t>(next.size()));
  for (int64_t done = 1;; ++done) {
    const std::span<int64_t> tokens = next.mutable_values<int64_t>();
    for (size_t row = 0; row < rows.size(); ++row) {
      tokens[row] = done > 1 && stops(rows[row].back()) ? rows[row].back() : tokens[row];
      rows[row].push_back(tokens[row]);
    }
    if (options.on_step) {
      options.on_step(done);
    }
    if (done >= options.count || std::all_of(tokens.begin(), tokens.end(), stops)) {
      break;
    }
    next = likeliest_tokens(generator.append(next));
  }
  std::vector<int64_t> all;
  for (const std::vector<int64_t>& row : rows) {
    all.insert(all.end(), row.begin(), row.end());
  }
  return Tensor::of({std::ssize(rows), std::ssize(rows.front())}, all);
}

}  // namespace plumb
