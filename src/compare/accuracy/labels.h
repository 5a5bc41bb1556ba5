#pragma once

// Labels from lists, arrays, class folders and COCO files, in the order of the samples.

#include <optional>
#include <span>

#include "compare/accuracy/answers.h"
#include "data/notes.h"
#include "data/open_samples.h"

namespace plumb {

/// The file of each sample or, where one file holds several, the sample's name.
std::vector<std::string> sample_paths(const OpenedSamples& samples);

/// A file as some labels name it, and what they say of it.
struct LabelledFile {
  std::string path;
  std::string label;
};

/// For each sample, the label of the file with its name and the most of its folders. Fails if a
/// sample has none, or two.
std::vector<std::string> match_by_name(std::span<const std::string> samples,
                                       std::span<const LabelledFile> files);

/// The lines of a file that names one class a line.
std::vector<std::string> read_class_names(const std::string& path, Notes& notes);

/// The position of the class whose line is `name`, or else has it as its first word.
std::optional<int64_t> find_class(std::span<const std::string> classes, const std::string& name);

GroundTruth read_coco_labels(const std::string& path, std::span<const std::string> samples);

/// Whether the file is COCO's JSON.
bool holds_boxes(const std::string& path);

/// A list of files and labels, labels alone in a list or an .npy file, or COCO's JSON.
GroundTruth read_labels(const std::string& path, std::span<const std::string> samples,
                        std::span<const std::string> classes, Notes& notes);

/// Class numbers that a program holds, one for each sample.
GroundTruth given_labels(std::span<const int64_t> values, size_t samples,
                         std::span<const std::string> classes);

/// The labels that the data at `path` carries, if it is a list with a label column or has class
/// folders.
std::optional<GroundTruth> labels_in_input(const std::string& path,
                                           std::span<const std::string> samples,
                                           std::span<const std::string> classes, Notes& notes);

/// Whether `labels_in_input` finds any. It lists the samples only if there may be some, since a
/// stack can hold millions.
bool carries_labels(const std::string& path, const OpenedSamples& samples);

}  // namespace plumb
