#include <nlohmann/json.hpp>

#include "compare/accuracy/labels.h"
#include "data/image.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

using CocoJson = nlohmann::json;

const CocoJson& list_in(const CocoJson& file, const char* key) {
  if (!file.contains(key) || !file[key].is_array()) {
    fail(ErrorKind::Malformed,
         "it has no list '{}'; expected COCO annotations, with images, annotations and categories",
         key);
  }
  return file[key];
}

/// Some tools number their images, and some name them.
std::string id_text(const CocoJson& id) {
  return id.is_string() ? id.get<std::string>() : fmt::format("{}", id.get<double>());
}

int64_t bounded(const CocoJson& owner, const char* key, int64_t least) {
  const auto number = owner.at(key).get<double>();
  if (number < static_cast<double>(least) || number > static_cast<double>(kMaxElements)) {
    fail(ErrorKind::Malformed, "expected a '{}' of {} to {}, found {}", key, least, kMaxElements,
         number);
  }
  return static_cast<int64_t>(number);
}

Annotation annotation_of(const CocoJson& entry, const GroundTruth& truth) {
  const auto box = entry.at("bbox").get<std::vector<double>>();
  if (box.size() != 4 || box[2] < 0 || box[3] < 0) {
    fail(ErrorKind::Malformed, "expected a bbox of x, y, width and height, found {}",
         entry.at("bbox").dump().substr(0, 100));
  }
  const int64_t label = bounded(entry, "category_id", 0);
  if (!truth.categories.contains(label)) {
    fail(ErrorKind::Malformed, "an annotation has the category {}, which is not listed", label);
  }
  const auto crowd = entry.find("iscrowd");
  return {.label = label,
          .box = {box[0], box[1], box[0] + box[2], box[1] + box[3]},
          .is_crowd = crowd != entry.end() && (*crowd == CocoJson(1) || *crowd == CocoJson(true))};
}

SampleTruth sized(const CocoJson& image, const std::string& sample) {
  if (image.contains("width") && image.contains("height")) {
    return {.width = bounded(image, "width", 1), .height = bounded(image, "height", 1)};
  }
  const Image decoded = read_image(sample);
  return {.width = decoded.width, .height = decoded.height};
}

GroundTruth truth_in(const CocoJson& file, std::span<const std::string> samples) {
  GroundTruth truth{.has_boxes = true};
  for (const CocoJson& category : list_in(file, "categories")) {
    truth.categories[bounded(category, "id", 0)] = category.value("name", "");
  }
  std::vector<LabelledFile> files;
  std::map<std::string, const CocoJson*> images;
  for (const CocoJson& image : list_in(file, "images")) {
    files.push_back({image.at("file_name").get<std::string>(), id_text(image.at("id"))});
    if (!images.emplace(files.back().label, &image).second) {
      fail(ErrorKind::Malformed, "two images have the id {}", files.back().label);
    }
  }
  std::map<std::string, std::vector<Annotation>> objects;
  for (const CocoJson& entry : list_in(file, "annotations")) {
    objects[id_text(entry.at("image_id"))].push_back(annotation_of(entry, truth));
  }
  for (const std::string& id : match_by_name(samples, files)) {
    truth.samples.push_back(sized(*images.at(id), samples[truth.samples.size()]));
    truth.samples.back().objects = objects[id];
  }
  return truth;
}

}  // namespace

GroundTruth read_coco_labels(const std::string& path, std::span<const std::string> samples) {
  try {
    return truth_in(CocoJson::parse(MappedFile(path).text()), samples);
  } catch (const CocoJson::exception& error) {
    const std::string_view message = error.what();  // It begins with the library's code for it.
    fail(ErrorKind::Malformed, "expected COCO annotations in JSON: {}",
         message.substr(message.find(' ') + 1, 300));
  }
}

}  // namespace plumb
