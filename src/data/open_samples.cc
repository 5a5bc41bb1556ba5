#include "data/open_samples.h"

#include <unordered_map>

#include "data/decoder_inputs.h"
#include "data/paths.h"
#include "data/random_samples.h"
#include "data/source.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// How many samples are made up if there is no data.
constexpr size_t kRandomSamples = 4;

/// Leaves space for a number, an extension and a temporary suffix in a file name of 255 bytes.
constexpr size_t kLongestName = 200;

/// One --input.
struct Request {
  size_t input = kNone;  ///< kNone if it names none.
  std::string path;
};

Request parse_request(const std::string& text, std::span<const InputSpec> inputs) {
  // Both names and paths may hold '=', so the longest name that matches wins.
  Request request{.path = text};
  for (const bool is_exact : {true, false}) {
    for (size_t i = 0; i < inputs.size() && !path_exists(text); ++i) {
      const std::string prefix = (is_exact ? inputs[i].name : other_spelling(inputs[i].name)) + "=";
      if (text.starts_with(prefix) && text.size() - prefix.size() < request.path.size()) {
        request = {i, text.substr(prefix.size())};
      }
    }
  }
  const size_t equals = text.find('=');
  if (request.input == kNone && !path_exists(text) && equals != std::string::npos &&
      path_exists(text.substr(equals + 1))) {
    fail(ErrorKind::Usage, "<<input {}>>: the model has no input '{}'; it has {}", text,
         text.substr(0, equals), quoted_names(inputs));
  }
  return request;
}

/// Whether the request is for an input that --output has made needless.
bool is_for_dropped_input(const std::string& text, const Graph& graph) {
  const auto is_named = [&](const Value& value) {
    return text.starts_with(value.name + "=") || text.starts_with(other_spelling(value.name) + "=");
  };
  const auto is_named_input = [&](ValueId id) { return is_named(graph.value(id)); };
  if (path_exists(text) ||
      std::any_of(graph.inputs().begin(), graph.inputs().end(), is_named_input)) {
    return false;
  }
  for (ValueId id = 0; id < graph.values().size(); ++id) {
    if (is_named(graph.value(id)) && graph.producer(id) == kNone && graph.consumers(id).empty()) {
      return true;
    }
  }
  return false;
}

class FileSamples final : public OpenedSamples {
 public:
  FileSamples(const Graph& graph, const DataOptions& options)
      : inputs_(input_specs(graph, options.shapes)),
        decoder_(find_decoder(graph)),
        options_(options) {
    std::vector<Request> requests;
    for (const std::string& text : options.inputs) {
      if (is_for_dropped_input(text, graph)) {
        notes_.add(fmt::format("<<input {}>> was not used: no output depends on it", text));
      } else {
        requests.push_back(parse_request(text, inputs_));
      }
    }
    open_sources(requests);
    name_samples();
    refuse_unused_image_options();
  }

  size_t size() const override { return namer_ != nullptr ? namer_->size() : names_.size(); }
  std::string name(size_t index) const override {
    return namer_ != nullptr ? namer_->name(index) : names_.at(index);
  }
  std::vector<std::string> notes() const override { return notes_.list(); }

  std::vector<std::string> files() const override {
    std::vector<std::string> paths;
    for (const Feed& feed : feeds_) {
      const std::vector<std::string> more = feed.source->files();
      paths.insert(paths.end(), more.begin(), more.end());
    }
    return paths;
  }

  bool is_image(size_t position) const override {
    return std::any_of(feeds_.begin(), feeds_.end(), [&](const Feed& feed) {
      return feed.positions.front() == position && feed.source->has_images();
    });
  }

  Sample load(size_t index) const override {
    Sample sample{.name = name(index), .inputs = Tensors(inputs_.size())};
    std::vector<std::string> origins;
    for (const Feed& feed : feeds_) {
      const size_t item = feed.source->size() == 1 ? 0 : index;
      const Tensors tensors = feed.source->load(item);
      for (size_t i = 0; i < tensors.size(); ++i) {
        sample.inputs[feed.positions[i]] = tensors[i];
      }
      if (feed.source->size() == size()) {
        origins.push_back(feed.source->origin(item));
      }
    }
    sample.origin = origins.empty() ? "the model's constants" : listed(origins, 3);
    if (decoder_) {
      sample.inputs =
          within(sample.origin, [&] { return complete_inputs(*decoder_, sample.inputs); });
    }
    return sample;
  }

 private:
  /// A source, and which of the graph's inputs it supplies.
  struct Feed {
    std::vector<size_t> positions;
    std::unique_ptr<Source> source;
  };

  void open_sources(const std::vector<Request>& requests) {
    const auto paths_for = [&](size_t input) {
      std::vector<std::string> paths;
      for (const Request& request : requests) {
        if (request.input == input) {
          paths.push_back(request.path);
        }
      }
      return paths;
    };
    std::vector<size_t> unnamed;
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (const std::vector<std::string> paths = paths_for(input); !paths.empty()) {
        add_feed(paths, {input}, true);
      } else {
        unnamed.push_back(input);
      }
    }
    const std::vector<std::string> paths = paths_for(kNone);
    for (const size_t input : paths.empty() ? unnamed : std::vector<size_t>()) {
      if (const InputSpec& missing = inputs_[input]; !missing.is_optional) {
        fail(ErrorKind::Usage, "there is no data for {}; add <<input {}>>{}", describe(missing),
             shell_word(missing.name + "=PATH"), missing.if_missing);
      }
    }
    if (!paths.empty() && unnamed.empty() && !inputs_.empty()) {
      fail(ErrorKind::Usage, "<<input {}>>: every input has its data already; say which it is for",
           paths.front());
    }
    if (!paths.empty()) {
      add_feed(paths, unnamed, false);
    }
  }

  void add_feed(const std::vector<std::string>& paths, const std::vector<size_t>& positions,
                bool is_named) {
    std::vector<Source::Target> targets;
    for (const size_t position : positions) {
      targets.push_back({inputs_[position], position});
    }
    feeds_.push_back(
        {positions, std::make_unique<Source>(paths, targets, is_named, options_, notes_)});
  }

  /// Samples are paired across sources by index. A source with a single sample is repeated.
  const Source& longest_source() const {
    const Feed& longest = *std::max_element(
        feeds_.begin(), feeds_.end(),
        [](const Feed& a, const Feed& b) { return a.source->size() < b.source->size(); });
    for (const Feed& feed : feeds_) {
      if (feed.source->size() != 1 && feed.source->size() != longest.source->size()) {
        fail(ErrorKind::Usage,
             "input '{}' has {} samples, but input '{}' has {}; give each as many, or just one",
             inputs_[longest.positions.front()].name, longest.source->size(),
             inputs_[feed.positions.front()].name, feed.source->size());
      }
    }
    return *longest.source;
  }

  void name_samples() {
    if (feeds_.empty()) {
      names_ = {"outputs"};
      return;
    }
    const Source& source = longest_source();
    if (source.has_unique_names(kLongestName)) {
      namer_ = &source;
      return;
    }
    std::unordered_map<std::string, int> uses;
    for (size_t i = 0; i < source.size(); ++i) {
      const std::string wanted = source.name(i).substr(0, kLongestName);
      std::string name = wanted;
      while (!uses.emplace(name, 1).second) {
        name = fmt::format("{}-{}", wanted, ++uses[wanted]);
      }
      names_.push_back(name);
    }
  }

  void refuse_unused_image_options() {
    const bool has_images = std::any_of(feeds_.begin(), feeds_.end(),
                                        [](const Feed& feed) { return feed.source->has_images(); });
    if (!has_images && options_.pictures != options_.usual_images) {
      fail(ErrorKind::Usage,
           "<<mean>>, <<scale>>, <<channel-order>> and the flags for resizing apply to pictures, "
           "and the data holds none; arrays are fed as they are");
    }
  }

  std::vector<InputSpec> inputs_;
  std::optional<DecoderBindings> decoder_;
  DataOptions options_;
  Notes notes_;
  std::vector<Feed> feeds_;
  const Source* namer_ = nullptr;   // if its own names will do, so that none need be kept
  std::vector<std::string> names_;  // otherwise
};

}  // namespace

std::string path_of_input(const std::string& input) {
  return path_exists(input) ? input : input.substr(input.find('=') + 1);
}

std::unique_ptr<OpenedSamples> open_samples(const Graph& graph, const DataOptions& options) {
  if (options.inputs.empty() && !graph.inputs().empty()) {
    return random_samples(graph, input_specs(graph, options.shapes), kRandomSamples);
  }
  std::unique_ptr<OpenedSamples> samples = std::make_unique<FileSamples>(graph, options);
  samples->load(0);
  return samples;
}

}  // namespace plumb
