#include "compare/accuracy/labels.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "data/list_file.h"
#include "data/npy.h"
#include "data/paths.h"
#include "formats/text_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kColumnSeparators = " \t,;|";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

/// Removes the last part of `path`, and returns it.
std::string_view pop_part(std::string_view& path) {
  const size_t slash = path.rfind('/');
  const std::string_view part = path.substr(slash + 1);
  path = path.substr(0, slash == std::string_view::npos ? 0 : slash);
  return part;
}

/// How well two paths with the same stem match. A shared folder outweighs the same extension.
int closeness(std::string_view a, std::string_view b) {
  int score = pop_part(a) == pop_part(b) ? 1 : 0;
  while (!a.empty() && !b.empty() && pop_part(a) == pop_part(b)) {
    score += 2;
  }
  return score;
}

const LabelledFile& closest(const std::string& sample, const std::vector<LabelledFile>& files) {
  const auto best = std::max_element(files.begin(), files.end(), [&](const auto& a, const auto& b) {
    return closeness(sample, a.path) < closeness(sample, b.path);
  });
  const int most = closeness(sample, best->path);
  for (const LabelledFile& file : files) {
    if (file.label != best->label && closeness(sample, file.path) == most) {
      fail(ErrorKind::Usage, "the sample {} could be '{}' or '{}', whose labels differ", sample,
           best->path, file.path);
    }
  }
  return *best;
}

/// A table may write 3 as "3.0", and numpy.savetxt as "3.000000000000000000e+00".
std::optional<int64_t> whole_number(std::string_view text) {
  const double number = parse_number<double>(text).value_or(NAN);
  // "1e3" may be a name, so an exponent needs its sign.
  const bool may_be_name = text.find_first_of("eE") != std::string_view::npos &&
                           text.find('+') == std::string_view::npos;
  if (may_be_name || !(std::abs(number) <= INT32_MAX) || number != std::floor(number)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(number);
}

/// Rejects a missing-value marker, such as "NaN", among class numbers. Otherwise every label would
/// be taken for a class name, and silently renumbered in byte order.
void refuse_missing_value(const std::set<std::string>& labels) {
  const std::set<std::string> marks = {"nan",  "na",   "n/a",   "null",    "inf",
                                       "-inf", "#n/a", "#ref!", "#value!", "#div/0!"};
  std::vector<std::string> names;
  std::remove_copy_if(labels.begin(), labels.end(), std::back_inserter(names), whole_number);
  if (names.size() == 1 && labels.size() > 1 && marks.contains(lowercase(names.front()))) {
    fail(ErrorKind::Malformed,
         "expected class numbers, found '{}'; label that sample, or leave it out", names.front());
  }
}

/// Without quotes, and without the further columns that may follow a number.
std::string bare_label(std::string_view text) {
  // An invisible space would turn a class number into a name.
  std::string label(trimmed(replaced(text, kNoBreakSpace, " ")));
  label.erase(label.find_last_not_of(kColumnSeparators) + 1);
  if (label.size() > 2 && label.front() == '"' && label.back() == '"') {
    return label.substr(1, label.size() - 2);
  }
  const std::string first = label.substr(0, label.find_first_of(kColumnSeparators));
  return whole_number(first) ? first : label;
}

/// `known` holds every label, whether or not a sample has it.
GroundTruth numbered(const std::vector<std::string>& labels, const std::set<std::string>& known,
                     std::span<const std::string> classes) {
  GroundTruth truth;
  const bool are_numbers = std::all_of(known.begin(), known.end(), whole_number);
  const auto is_listed = [&](const std::string& name) {
    return find_class(classes, name).has_value();
  };
  const bool uses_classes =
      !classes.empty() && (!are_numbers || std::all_of(known.begin(), known.end(), is_listed));
  std::unordered_map<std::string, std::optional<int64_t>> numbers;
  for (const std::string& name : known) {
    if (uses_classes || are_numbers) {
      numbers[name] = uses_classes ? find_class(classes, name) : whole_number(name);
    } else {
      numbers[name] = std::ssize(truth.categories);
      truth.categories.emplace(std::ssize(truth.categories), name);
    }
  }
  for (const std::string& label : labels) {
    const std::optional<int64_t> number = numbers.at(label);
    if (!number) {
      fail(ErrorKind::Usage, "the label '{}' is not among the names of <<classes>>", label);
    }
    truth.samples.push_back({.objects = {{.label = *number}}});
  }
  return truth;
}

void require_one_each(size_t labels, size_t samples) {
  if (labels != samples) {
    fail(ErrorKind::Usage,
         "it has {} and names no files, but there are {}; give one a sample, or lines of a file "
         "and its label",
         counted(static_cast<int64_t>(labels), "label"),
         counted(static_cast<int64_t>(samples), "sample"));
  }
}

std::vector<std::string> labels_in_array(const std::string& path, size_t samples) {
  std::vector<std::string> labels;
  for (const double value : read_npy_file(path).to_doubles()) {
    labels.push_back(fmt::format("{}", value));
    if (!whole_number(labels.back())) {
      fail(ErrorKind::Malformed, "expected class numbers, found {}", value);
    }
  }
  require_one_each(labels.size(), samples);
  return labels;
}

std::vector<std::string> labels_in_list(const std::string& path,
                                        std::span<const std::string> samples, Notes& notes) {
  std::vector<std::string> lines = read_class_names(path, notes);
  if (std::all_of(lines.begin(), lines.end(), whole_number)) {
    within(path, [&] { require_one_each(lines.size(), samples.size()); });
    return lines;
  }
  std::vector<LabelledFile> files;
  for (const ListedFile& entry : read_list_entries(path, notes)) {
    if (!entry.label.empty()) {
      files.push_back({entry.path, bare_label(entry.label)});
    }
  }
  if (files.empty()) {
    fail(ErrorKind::Malformed,
         "{} has no labels; expected class numbers alone, lines such as 'cat.jpg 3', or a table "
         "with columns titled file and label",
         path);
  }
  return within(path, [&] { return match_by_name(samples, files); });
}

bool is_labelled_list(const std::string& path, Notes& notes) {
  const std::set<std::string> extensions = {".txt", ".lst", ".list", ".csv", ".tsv"};
  if (!is_file(path) || !extensions.contains(extension_of(path))) {
    return false;
  }
  const std::vector<ListedFile> files = read_list_file(path, notes);
  return std::any_of(files.begin(), files.end(),
                     [](const ListedFile& file) { return !file.label.empty(); });
}

}  // namespace

std::vector<std::string> sample_paths(const OpenedSamples& samples) {
  const std::vector<std::string> files = samples.files();
  std::vector<std::string> paths;
  for (size_t i = 0; i < samples.size(); ++i) {
    const bool is_own =
        files.size() >= samples.size() && samples.name(i).starts_with(stem_of(files[i]));
    paths.push_back(is_own ? files[i] : samples.name(i));
  }
  return paths;
}

std::vector<std::string> match_by_name(std::span<const std::string> samples,
                                       std::span<const LabelledFile> files) {
  std::unordered_map<std::string, std::vector<LabelledFile>> by_stem;
  for (const LabelledFile& file : files) {
    const std::string path = replaced(file.path, "\\", "/");
    by_stem[lowercase(stem_of(path))].push_back({path, file.label});
  }
  std::vector<std::string> labels;
  std::vector<std::string> missing;
  std::unordered_map<const LabelledFile*, std::string> takers;
  for (const std::string& sample : samples) {
    const auto namesakes = by_stem.find(lowercase(stem_of(sample)));
    if (namesakes == by_stem.end()) {
      missing.push_back(sample);
      continue;
    }
    const LabelledFile& file = closest(sample, namesakes->second);
    if (const std::string& taker = takers.emplace(&file, sample).first->second; taker != sample) {
      fail(ErrorKind::Usage, "'{}' could be the sample {} or {}; name each with its folder",
           file.path, taker, sample);
    }
    labels.push_back(file.label);
  }
  if (!missing.empty()) {
    fail(ErrorKind::Usage, "it has no label for {} of {}: {}; label them, or leave them out",
         with_commas(std::ssize(missing)), counted(std::ssize(samples), "sample"),
         listed(missing, 3));
  }
  return labels;
}

std::vector<std::string> read_class_names(const std::string& path, Notes& notes) {
  std::vector<std::string> lines;
  for_each_list_line(path, notes, [&](std::string_view line) { lines.emplace_back(line); });
  if (lines.empty()) {
    fail(ErrorKind::Usage, "{} is empty", path);
  }
  return lines;
}

std::optional<int64_t> find_class(std::span<const std::string> classes, const std::string& name) {
  const std::string wanted = lowercase(name);
  std::optional<int64_t> by_first_word;
  for (size_t i = 0; i < classes.size(); ++i) {
    const std::string line = lowercase(classes[i]);
    if (line == wanted) {
      return static_cast<int64_t>(i);
    }
    if (!by_first_word && line.substr(0, line.find_first_of(" \t,")) == wanted) {
      by_first_word = static_cast<int64_t>(i);
    }
  }
  return by_first_word;
}

bool holds_boxes(const std::string& path) {
  return extension_of(path) == ".json" ||
         trimmed(decode_start(MappedFile(path).text())).starts_with('{');
}

GroundTruth read_labels(const std::string& path, std::span<const std::string> samples,
                        std::span<const std::string> classes, Notes& notes) {
  GroundTruth truth;
  if (holds_boxes(path)) {
    truth = within(path, [&] { return read_coco_labels(path, samples); });
  } else {
    const std::vector<std::string> labels =
        extension_of(path) == ".npy"
            ? within(path, [&] { return labels_in_array(path, samples.size()); })
            : labels_in_list(path, samples, notes);
    const std::set<std::string> known(labels.begin(), labels.end());
    within(path, [&] { refuse_missing_value(known); });
    truth = numbered(labels, known, classes);
  }
  truth.source = path;
  return truth;
}

GroundTruth given_labels(std::span<const int64_t> values, size_t samples,
                         std::span<const std::string> classes) {
  within("<<labels>>", [&] { require_one_each(values.size(), samples); });
  std::vector<std::string> labels;
  for (const int64_t value : values) {
    if (!whole_number(labels.emplace_back(std::to_string(value)))) {
      fail(ErrorKind::Usage, "<<labels>>: expected class numbers, found {}", value);
    }
  }
  GroundTruth truth = numbered(labels, {labels.begin(), labels.end()}, classes);
  truth.source = "the given labels";
  return truth;
}

std::optional<GroundTruth> labels_in_input(const std::string& path,
                                           std::span<const std::string> samples,
                                           std::span<const std::string> classes, Notes& notes) {
  if (is_labelled_list(path, notes)) {
    return read_labels(path, samples, classes, notes);
  }
  if (!is_folder(path)) {
    return std::nullopt;
  }
  std::set<std::string> folders;
  for (const std::string& name : list_folder(path)) {
    if (is_folder(join_path(path, name))) {
      folders.insert(name);
    }
  }
  std::vector<std::string> labels;
  for (const std::string& sample : samples) {
    labels.push_back(name_of_path(folder_of(sample)));
    if (!folders.contains(labels.back()) ||
        sample != join_path(join_path(path, labels.back()), name_of_path(sample))) {
      return std::nullopt;
    }
  }
  GroundTruth truth = numbered(labels, folders, classes);
  truth.source = "the class folders of " + path;
  return truth;
}

bool carries_labels(const std::string& path, const OpenedSamples& samples) {
  Notes unused;
  // Class folders label only samples that have a file each.
  const bool is_possible =
      is_folder(path) ? samples.files().size() >= samples.size() : is_labelled_list(path, unused);
  return is_possible && labels_in_input(path, sample_paths(samples), {}, unused).has_value();
}

}  // namespace plumb
