#include "formats/caffe/weights.h"

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>

#include "formats/caffe/schema.pb.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

namespace fs = std::filesystem;

Tensor raw_elements(const BlobProto& blob) {
  constexpr std::array kTypes = {DType::Float64, DType::Float32, DType::Float16};
  const auto type = static_cast<size_t>(blob.raw_type());
  if (type >= kTypes.size()) {
    fail(ErrorKind::Unsupported, "its raw data has type {}; plumb reads double, float and half",
         blob.raw_type());
  }
  const auto count = static_cast<int64_t>(blob.raw().size() / size_of(kTypes[type]));
  Tensor elements = Tensor::uninitialized(kTypes[type], {count});
  std::memcpy(elements.mutable_data(), blob.raw().data(), elements.byte_size());
  return elements;
}

Tensor elements_of(const BlobProto& blob) {
  if (!blob.raw().empty()) {
    return raw_elements(blob).converted(DType::Float32);
  }
  if (!blob.doubles().empty()) {
    return Tensor::borrow(DType::Float64, {blob.doubles_size()}, blob.doubles().data())
        .converted(DType::Float32);
  }
  Tensor elements = Tensor::uninitialized(DType::Float32, {blob.floats_size()});
  std::copy(blob.floats().begin(), blob.floats().end(), elements.mutable_values<float>().begin());
  return elements;
}

Tensor tensor_of(const BlobProto& blob) {
  const Tensor elements = elements_of(blob);
  Shape shape(blob.shape().sizes().begin(), blob.shape().sizes().end());
  if (blob.has_count() || blob.has_channels() || blob.has_height() || blob.has_width()) {
    shape = {blob.count(), blob.channels(), blob.height(), blob.width()};
  }
  if (element_count(shape) != elements.size()) {
    fail(ErrorKind::Malformed, "a blob of shape {} holds {}; the file is damaged", to_string(shape),
         counted(elements.size(), "value"));
  }
  return elements.reshaped(shape);
}

/// Empties `layer`, so that the weights are never in memory twice.
template <typename Proto>
LayerWeights take_weights(Proto& layer) {
  LayerWeights weights;
  for (BlobProto& stored : *layer.mutable_blobs()) {
    BlobProto blob;
    blob.Swap(&stored);
    weights.is_raw = weights.is_raw || !blob.raw().empty();
    weights.blobs.push_back(
        within(fmt::format("layer '{}'", layer.name()), [&] { return tensor_of(blob); }));
  }
  return weights;
}

std::string_view advice_for(std::string_view content) {
  if (content.empty()) {
    return "is empty. Download it again";
  }
  if (content.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the weights themselves. Fetch them with `git lfs pull`";
  }
  if (content.starts_with("\x89HDF")) {
    return "holds weights in HDF5. Load them in Caffe, and write a .caffemodel with net.save()";
  }
  return "is not a .caffemodel, or is cut short or damaged. Download it again, or name another "
         "with <<weights>>";
}

NetProto parse(const std::string& path) {
  const MappedFile file(path);
  if (file.text().size() > static_cast<size_t>(std::numeric_limits<int32_t>::max())) {
    fail(ErrorKind::Limit, "{} is over 2 GiB, which no .caffemodel can be", path);
  }
  NetProto net;
  std::ifstream stream(path, std::ios::binary);
  if (!net.ParseFromIstream(&stream) || (net.layers().empty() && net.old_layers().empty())) {
    fail(ErrorKind::Malformed, "{} {}", path, advice_for(file.text()));
  }
  return net;
}

std::vector<std::string> caffemodels_beside(const fs::path& prototxt) {
  std::vector<std::string> paths;
  std::error_code ignored;
  const fs::path folder = prototxt.parent_path();
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (lowercase(name).ends_with(".caffemodel") && !name.starts_with('.')) {
      paths.push_back((folder / name).string());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

Weights::Weights(std::string prototxt, const std::string& chosen, bool may_be_absent)
    : prototxt_(std::move(prototxt)), path_(chosen), may_be_absent_(may_be_absent) {
  if (!chosen.empty()) {
    read();
  }
}

bool Weights::are_present() {
  if (path_.empty() && !note_) {
    locate();
    if (!path_.empty()) {
      read();
    }
  }
  return !path_.empty();
}

void Weights::locate() {
  const std::vector<std::string> found = caffemodels_beside(prototxt_);
  const auto namesake = std::find_if(found.begin(), found.end(), [&](const std::string& path) {
    return fs::path(path).stem() == fs::path(prototxt_).stem();
  });
  if (namesake != found.end()) {
    path_ = *namesake;
  } else if (found.size() == 1) {
    path_ = found.front();
    note_ = fmt::format("The weights are those of {}, the only .caffemodel beside it.", path_);
  } else if (may_be_absent_) {
    note_ =
        "This is the structure alone. To check the weights against it, or to run it, add <<weights "
        "FILE>>.";
  } else if (found.empty()) {
    fail(ErrorKind::Usage,
         "it needs weights, and there is no .caffemodel beside the .prototxt. Name one with "
         "<<weights FILE>>; only <<plumb inspect>> works without");
  } else {
    fail(ErrorKind::Usage,
         "it needs weights, and could mean any of {}. Choose with <<weights FILE>>",
         listed(found, 4));
  }
}

void Weights::read() {
  NetProto net = parse(path_);
  const auto add = [&](auto& layer) {
    if (!layer.blobs().empty()) {
      layers_.emplace(layer.name(), Entry{within(path_, [&] { return take_weights(layer); })});
    }
  };
  for (LayerProto& layer : *net.mutable_layers()) {
    add(layer);
  }
  for (OldLayerProto& layer : *net.mutable_old_layers()) {
    add(layer);
    add(*layer.mutable_oldest());
  }
}

const LayerWeights* Weights::take(const std::string& layer) {
  const auto [first, last] = layers_.equal_range(layer);
  for (auto entry = first; entry != last; ++entry) {
    if (!entry->second.is_taken) {
      entry->second.is_taken = true;
      return &entry->second.weights;
    }
  }
  return nullptr;
}

std::vector<std::string> Weights::untaken() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : layers_) {
    if (!entry.is_taken) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace plumb::caffe
