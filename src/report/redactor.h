#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/json.h"

namespace plumb {

/// A runtime's command and options may hold hosts and tokens. This takes them out of what is made
/// to be passed around: JSON, pages and reports for vendors.
class Redactor {
 public:
  Redactor() = default;

  /// `choice` and `settings` are as in RuntimeOptions.
  Redactor(const std::string& choice, const std::vector<std::string>& settings);

  /// Puts "..." in the commands that it suggests, and in its messages.
  void redact(Json& json, bool is_message = false) const;

  /// Redacts a message, in which a runtime may have quoted its options, whole or in part.
  std::string message(std::string text) const;

  /// `words` are the arguments of plumb.
  std::string command_line(std::span<const std::string> words) const;

 private:
  struct Redaction {
    std::string value;
    std::string shown;
  };

  void add(std::string value, size_t public_length);

  std::vector<Redaction> values_;
  std::vector<std::string> parts_;  // longest first, since one may hold another
};

}  // namespace plumb
