#include "formats/caffe/params.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

[[noreturn]] void fail_on_value(const TextField& field, std::string_view expected) {
  fail(ErrorKind::Malformed, "'{}' is '{}' on line {}, but must be {}", field.name, field.value,
       field.line, expected);
}

int64_t integer_of(const TextField& field, int64_t least) {
  const std::optional<int64_t> value = parse_number<int64_t>(field.value);
  if (!value || *value < least || *value > Params::kMost) {
    fail_on_value(field, fmt::format("a whole number from {} to {}", with_commas(least),
                                     with_commas(Params::kMost)));
  }
  return *value;
}

float real_of(const TextField& field) {
  std::string_view text = field.value;
  if (text.ends_with('f') || text.ends_with('F')) {
    text.remove_suffix(1);
  }
  const double value = parse_number<double>(text).value_or(NAN);
  if (!std::isfinite(static_cast<float>(value))) {
    fail_on_value(field, "a finite number");
  }
  return static_cast<float>(value);
}

}  // namespace

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Params::Params(const TextField& block) : Params(block, std::make_shared<FieldSet>()) {}

Params::Params(const TextField& block, std::shared_ptr<FieldSet> read)
    : block_(&block), read_(std::move(read)) {}

bool Params::has(std::string_view name) const {
  return std::any_of(block_->fields.begin(), block_->fields.end(),
                     [&](const TextField& field) { return field.name == name; });
}

bool Params::has_block(std::string_view name) const {
  return std::any_of(block_->fields.begin(), block_->fields.end(),
                     [&](const TextField& field) { return field.name == name && field.is_block; });
}

std::vector<const TextField*> Params::all(std::string_view name, bool are_blocks) const {
  std::vector<const TextField*> found;
  for (const TextField& field : block_->fields) {
    if (field.name != name) {
      continue;
    }
    if (field.is_block != are_blocks) {
      fail(ErrorKind::Malformed, "'{}' on line {} must be {}", name, field.line,
           are_blocks ? "a block in braces" : "a value, not a block");
    }
    read_->insert(&field);
    found.push_back(&field);
  }
  return found;
}

const TextField* Params::single(std::string_view name, bool is_block) const {
  const std::vector<const TextField*> found = all(name, is_block);
  for (size_t i = 1; i < found.size(); ++i) {
    if (is_block || found[i]->value != found[0]->value) {
      fail(ErrorKind::Malformed, "'{}' is given twice, on lines {} and {}", name, found[0]->line,
           found[i]->line);
    }
  }
  return found.empty() ? nullptr : found.front();
}

Params Params::block(std::string_view name) const {
  static const TextField absent;
  const TextField* found = single(name, true);
  return {found != nullptr ? *found : absent, read_};
}

std::vector<Params> Params::blocks(std::string_view name) const {
  std::vector<Params> found;
  for (const TextField* field : all(name, true)) {
    found.push_back({*field, read_});
  }
  return found;
}

std::string Params::text(std::string_view name, std::string_view fallback) const {
  const TextField* field = single(name, false);
  return field != nullptr ? field->value : std::string(fallback);
}

std::vector<std::string> Params::texts(std::string_view name) const {
  std::vector<std::string> values;
  for (const TextField* field : all(name, false)) {
    values.push_back(field->value);
  }
  return values;
}

int64_t Params::integer(std::string_view name, int64_t fallback, int64_t least) const {
  const TextField* field = single(name, false);
  return field != nullptr ? integer_of(*field, least) : fallback;
}

std::vector<int64_t> Params::integers(std::string_view name, int64_t least) const {
  std::vector<int64_t> values;
  for (const TextField* field : all(name, false)) {
    values.push_back(integer_of(*field, least));
  }
  return values;
}

int64_t Params::required_size(std::string_view name) const {
  if (!has(name)) {
    fail(ErrorKind::Malformed, "'{}' is missing", name);
  }
  return integer(name, 1, 1);
}

float Params::real(std::string_view name, float fallback) const {
  const TextField* field = single(name, false);
  return field != nullptr ? real_of(*field) : fallback;
}

std::vector<float> Params::reals(std::string_view name) const {
  std::vector<float> values;
  for (const TextField* field : all(name, false)) {
    values.push_back(real_of(*field));
  }
  return values;
}

bool Params::flag(std::string_view name, bool fallback) const {
  const TextField* field = single(name, false);
  if (field == nullptr) {
    return fallback;
  }
  const std::optional<bool> is_true = parse_truth(field->value);
  if (!is_true) {
    fail_on_value(*field, "true or false");
  }
  return *is_true;
}

std::string_view Params::choice(std::string_view name,
                                std::initializer_list<std::string_view> names,
                                std::string_view fallback) const {
  const TextField* field = single(name, false);
  if (field == nullptr) {
    return fallback;
  }
  std::vector<std::string> offered;
  size_t position = 0;
  for (const std::string_view known : names) {
    const std::string number = std::to_string(position++);
    if (known.empty()) {
      continue;  // The enumeration skips this number.
    }
    if (field->value == known || field->value == number) {
      return known;
    }
    offered.emplace_back(known);
  }
  fail_on_value(*field, "one of " + listed(offered));
}

void Params::mark_whole(const TextField& field) const {
  read_->insert(&field);
  for (const TextField& inner : field.fields) {
    mark_whole(inner);
  }
}

void Params::ignore(std::initializer_list<std::string_view> names) const {
  for (const TextField& field : block_->fields) {
    if (is_one_of(field.name, names)) {
      mark_whole(field);
    }
  }
}

std::vector<const TextField*> Params::unread() const {
  std::vector<const TextField*> fields;
  for (const TextField& field : block_->fields) {
    if (!read_->contains(&field)) {
      fields.push_back(&field);
    } else if (field.is_block) {
      const std::vector<const TextField*> inner = Params(field, read_).unread();
      fields.insert(fields.end(), inner.begin(), inner.end());
    }
  }
  return fields;
}

}  // namespace plumb::caffe
