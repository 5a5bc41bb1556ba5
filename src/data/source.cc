#include "data/source.h"

#include <stdexcept>
#include <unordered_set>

#include "data/image_input.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/paths.h"
#include "data/raw.h"
#include "formats/onnx/tensor_proto.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr int64_t kMostStacked = 10'000'000;

/// The shape of one sample in an array that stacks several, along an extra first axis or in place
/// of a fixed batch. Otherwise `shape` itself.
Shape unstacked(const Shape& shape, const InputSpec& input) {
  if (!input.shape || element_count(shape) == 0 || shape.empty() || fits(*input.shape, shape)) {
    return shape;
  }
  Shape one(shape.begin() + 1, shape.end());
  if (fits(*input.shape, one)) {
    return one;
  }
  const int64_t batch = input.shape->empty() ? 0 : input.shape->front().size;
  one.insert(one.begin(), batch);
  return batch > 0 && shape[0] % batch == 0 && fits(*input.shape, one) ? one : shape;
}

void tell_guard(FileGuard& guard, const std::string& path, const SampleFiles& found) {
  guard.will_read(path);
  if (found.manifest) {
    guard.will_read(found.manifest->named_files);
  }
  for (const SampleFile& file : found.files) {
    guard.will_read(file.path);
    if (file.kind == SampleKind::TestDataSet) {
      for (const std::string& name : list_folder(file.path)) {
        if (name.starts_with("input_")) {
          guard.will_read(join_path(file.path, name));
        }
      }
    }
  }
}

size_t position_of(const std::vector<std::string>& keys, const std::string& key) {
  const auto found = std::find(keys.begin(), keys.end(), key);
  return found == keys.end() ? kNone : static_cast<size_t>(found - keys.begin());
}

}  // namespace

Source::Source(const std::vector<std::string>& paths, std::vector<Target> targets, bool is_named,
               const DataOptions& options, Notes& notes)
    : targets_(std::move(targets)), is_named_(is_named), options_(options), notes_(notes) {
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (is_named_ || !targets_[i].input.is_optional) {
      required_.push_back(i);
    }
  }
  for (const std::string& path : paths) {
    SampleFiles found = find_sample_files(path, options.formats, notes);
    if (options.guard != nullptr) {
      tell_guard(*options.guard, path, found);
    }
    for (SampleFile& file : found.files) {
      files_.push_back(std::move(file));
      add_items(files_.size() - 1, found.manifest ? found.manifest->layout : SampleLayout());
    }
  }
}

void Source::add_items(size_t file, const SampleLayout& layout) {
  const auto& [path, kind, format] = files_[file];
  const bool has_names =
      kind == SampleKind::Npz || kind == SampleKind::TestDataSet || kind == SampleKind::Vendor;
  if (!has_names && required_.size() != 1) {
    std::vector<InputSpec> inputs;
    for (const size_t target : required_) {
      inputs.push_back(targets_[target].input);
    }
    fail(ErrorKind::Usage,
         "{} holds one tensor, but the inputs that need data are {}; give each its own <<input "
         "NAME=PATH>>, or use .npz files keyed by input name{}",
         path, quoted_names(inputs), inputs.empty() ? "" : inputs.front().if_missing);
  }
  int64_t count = 1;
  if (kind == SampleKind::Npy) {
    const Shape shape = read_npy_header(path).shape;
    const Shape one = unstacked(shape, only_input());
    count = one == shape ? 1 : element_count(shape) / element_count(one);
  } else if (kind == SampleKind::Frames) {
    count = static_cast<int64_t>(
        std::min(count_frames(path, layout.pixel_type, only_input()), layout.most));
  } else if (kind == SampleKind::Vendor) {
    vendor_samples_[file] = format->read_samples(path);
    count = std::ssize(vendor_samples_[file]);
  }
  if (count > kMostStacked) {
    fail(ErrorKind::Limit, "{} stacks {} samples; the limit is {}", path, with_commas(count),
         with_commas(kMostStacked));
  }
  if (count > 0) {
    first_items_.push_back({file, 0, count, layout.pixel_type, size_});
    size_ += static_cast<size_t>(count);
  }
}

Source::Item Source::item_at(size_t index) const {
  if (index >= size_) {
    throw std::out_of_range("there is no such sample");
  }
  Item item =
      *std::prev(std::partition_point(first_items_.begin(), first_items_.end(),
                                      [&](const Item& each) { return each.first <= index; }));
  item.slice = static_cast<int64_t>(index - item.first);
  return item;
}

bool Source::has_unique_names(size_t longest) const {
  // The names in a stack differ only after their last underscore.
  const auto stem = [](const std::string& name) { return name.substr(0, name.rfind('_')); };
  std::unordered_set<std::string> stacks;
  std::unordered_set<std::string> singles;
  for (const Item& item : first_items_) {
    const std::string first = name(item.first);
    if (first.size() > longest ||
        !(item.slice_count > 1 ? stacks.insert(stem(first)) : singles.insert(first)).second) {
      return false;
    }
  }
  return std::none_of(singles.begin(), singles.end(),
                      [&](const std::string& single) { return stacks.contains(stem(single)); });
}

std::string Source::name(size_t index) const {
  const Item item = item_at(index);
  const auto& [path, kind, format] = files_[item.file];
  if (item.slice_count > 1) {
    const size_t digits = std::to_string(item.slice_count - 1).size();
    return fmt::format("{}_{:0{}}", stem_of(path), item.slice, digits);
  }
  return kind == SampleKind::TestDataSet ? name_of_path(path) : stem_of(path);
}

std::string Source::origin(size_t index) const {
  const Item item = item_at(index);
  const std::string& path = files_[item.file].path;
  return item.slice_count > 1 ? fmt::format("{}[{}]", path, item.slice) : path;
}

std::vector<std::string> Source::files() const {
  std::vector<std::string> paths(files_.size());
  std::transform(files_.begin(), files_.end(), paths.begin(),
                 [](const SampleFile& file) { return file.path; });
  return paths;
}

bool Source::has_images() const {
  return std::any_of(files_.begin(), files_.end(), [](const SampleFile& file) {
    return file.kind == SampleKind::Image || file.kind == SampleKind::Frames;
  });
}

Tensors Source::load(size_t index) const {
  Tensors tensors = read(item_at(index));
  within(origin(index), [&] {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i]) {
        tensors[i] = fit_to_input(tensors[i], targets_[i].input, options_.round_to_narrow, notes_);
      }
    }
  });
  return tensors;
}

Tensors Source::read(const Item& item) const {
  const auto& [path, kind, format] = files_[item.file];
  switch (kind) {
    case SampleKind::Npz:
      return read_archive(path);
    case SampleKind::TestDataSet:
      return read_test_data_set(path);
    case SampleKind::Vendor:
      return read_vendor_sample(item);
    default:
      break;
  }
  Tensors tensors(targets_.size());
  tensors[required_.front()] = read_nameless(item);
  return tensors;
}

Tensor Source::read_nameless(const Item& item) const {
  const auto& [path, kind, format] = files_[item.file];
  switch (kind) {
    case SampleKind::Npy:
      return read_slice(item);
    case SampleKind::TensorProto:
      return read_tensor_proto(path);
    case SampleKind::Image:
      return read_image_input(path, only_input(), options_.pictures, notes_);
    case SampleKind::Frames:
      return read_frame(path, item.pixel_type, static_cast<size_t>(item.slice), only_input(),
                        options_.pictures);
    default:
      return read_raw(path, only_input());
  }
}

Tensor Source::read_slice(const Item& item) const {
  const std::scoped_lock lock(stack_mutex_);
  if (stack_file_ != item.file) {
    stack_ = read_npy_file(files_[item.file].path);
    stack_file_ = item.file;
  }
  const Shape one = unstacked(stack_.shape(), only_input());
  const int64_t size = element_count(one);
  if (size * item.slice_count != stack_.size()) {
    fail(ErrorKind::Io, "{} changed while it was being read", files_[item.file].path);
  }
  const int64_t offset = item.slice * size * static_cast<int64_t>(size_of(stack_.dtype()));
  Tensor slice = Tensor::borrow(stack_.dtype(), one, stack_.data() + offset).clone();
  // Pages that were read stay resident while the file is mapped, so now and then it is mapped anew.
  constexpr int64_t kStretch = 1 << 18;
  if (!is_allocated(stack_.owner()) &&
      offset % kStretch + static_cast<int64_t>(slice.byte_size()) >= kStretch) {
    stack_ = {};
    stack_file_ = kNone;
  }
  return slice;
}

/// For each target, the position of its array, or kNone if it is optional and has none.
std::vector<size_t> Source::match_keys(const std::vector<std::string>& keys) const {
  if (is_named_ && keys.size() == 1) {
    return {0};
  }
  std::vector<size_t> positions;
  for (const Target& target : targets_) {
    size_t position = position_of(keys, target.input.name);
    const std::string other = other_spelling(target.input.name);
    if (position == kNone &&
        std::none_of(targets_.begin(), targets_.end(),
                     [&](const Target& each) { return each.input.name == other; })) {
      position = position_of(keys, other);
    }
    // numpy.savez calls the arrays that it is given without names arr_0, arr_1 and so on.
    const auto required = std::find(required_.begin(), required_.end(), positions.size());
    if (position == kNone && (keys.size() == targets_.size() || keys.size() == required_.size())) {
      const auto place =
          keys.size() == targets_.size() ? std::ssize(positions) : required - required_.begin();
      position = position_of(keys, fmt::format("arr_{}", place));
      if (position != kNone) {
        notes_.add("arrays without names were given to the model's inputs in order");
      }
    }
    if (position == kNone && required != required_.end()) {
      fail(ErrorKind::Usage, "it has no array for {}; it holds {}. Key the arrays by input name{}",
           describe(target.input), quoted_names(keys),
           !target.input.if_missing.empty() ? target.input.if_missing
           : keys.size() == 1
               ? fmt::format(", or use <<input {}>>", shell_word(target.input.name + "=PATH"))
               : "");
    }
    positions.push_back(position);
  }
  return positions;
}

Tensors Source::read_archive(const std::string& path) const {
  const NpzReader archive(path, targets_.empty() ? Limits() : targets_.front().input.limits);
  std::vector<std::string> unused = archive.keys();
  Tensors tensors;
  for (const size_t position : within(path, [&] { return match_keys(archive.keys()); })) {
    tensors.push_back(position == kNone ? Tensor() : archive.read(position));
    std::erase(unused, position == kNone ? "" : archive.keys()[position]);
  }
  if (!unused.empty() && !is_named_) {
    notes_.add(fmt::format("arrays that were not used: {}", quoted_names(unused)));
  }
  return tensors;
}

Tensors Source::read_vendor_sample(const Item& item) const {
  const NamedTensors& feed = vendor_samples_.at(item.file).at(static_cast<size_t>(item.slice));
  std::vector<std::string> keys(feed.size());
  std::transform(feed.begin(), feed.end(), keys.begin(),
                 [](const NamedTensor& each) { return each.name; });
  Tensors tensors;
  for (const size_t position : within(files_[item.file].path, [&] { return match_keys(keys); })) {
    tensors.push_back(position == kNone ? Tensor() : feed[position].tensor);
  }
  return tensors;
}

Tensors Source::read_test_data_set(const std::string& folder) const {
  std::vector<std::string> names;
  Tensors stored;
  const auto next_path = [&] {
    return join_path(folder, fmt::format("input_{}.pb", names.size()));
  };
  while (path_exists(next_path())) {
    auto [name, tensor] = read_named_tensor_proto(next_path());
    names.push_back(std::move(name));
    stored.push_back(std::move(tensor));
  }
  // Names are trusted only if all are there: many such folders have none, or stale ones.
  const bool has_names = std::all_of(targets_.begin(), targets_.end(), [&](const Target& target) {
    return position_of(names, target.input.name) != kNone;
  });
  Tensors tensors;
  for (const Target& target : targets_) {
    const size_t position = has_names ? position_of(names, target.input.name) : target.position;
    if (position >= stored.size()) {
      fail(ErrorKind::Usage, "{} has no input_{}.pb for {}", folder, stored.size(),
           describe(target.input));
    }
    tensors.push_back(stored[position]);
  }
  return tensors;
}

}  // namespace plumb
