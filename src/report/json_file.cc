#include "report/json_file.h"

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace plumb {
namespace {

using Document = nlohmann::ordered_json;

Document to_document(const Json& value);

struct DocumentMaker {
  Document operator()(std::monostate /*null*/) const { return nullptr; }

  Document operator()(const Json::Array& items) const {
    Document array = Document::array();
    for (const Json& item : items) {
      array.push_back(to_document(item));
    }
    return array;
  }

  Document operator()(const Json::Object& members) const {
    Document object = Document::object();
    for (const auto& [key, member] : members) {
      object[key] = to_document(member);
    }
    return object;
  }

  template <typename Scalar>
  Document operator()(const Scalar& scalar) const {
    return scalar;
  }
};

Document to_document(const Json& value) {
  return std::visit(DocumentMaker{}, value.content());
}

}  // namespace

// Defined here so that the variant's machinery is compiled once.
Json::Json() = default;
Json::Json(bool value) : content_(value) {}
Json::Json(int64_t value) : content_(value) {}
Json::Json(double value) : content_(value) {}
Json::Json(std::string text) : content_(std::move(text)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::array() {
  Json value;
  value.content_.emplace<Array>();
  return value;
}

Json Json::object(Object members) {
  Json value;
  value.content_.emplace<Object>(std::move(members));
  return value;
}

Json& Json::operator[](std::string_view key) {
  if (std::holds_alternative<std::monostate>(content_)) {
    content_.emplace<Object>();
  }
  auto& members = std::get<Object>(content_);
  for (auto& [name, member] : members) {
    if (name == key) {
      return member;
    }
  }
  return members.emplace_back(std::string(key), Json()).second;
}

void Json::push_back(Json item) {
  if (std::holds_alternative<std::monostate>(content_)) {
    content_.emplace<Array>();
  }
  std::get<Array>(content_).push_back(std::move(item));
}

std::string Json::dump() const {
  return to_document(*this).dump(2, ' ', false, Document::error_handler_t::replace) + "\n";
}

void write_json_file(const std::string& path, const Json& value) {
  write_file(path, value.dump());
}

}  // namespace plumb
