#pragma once

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

#include "report/terminal.h"

namespace plumb::api {

/// What is printed to it, as a string.
class Transcript {
 public:
  Transcript() : stream_(::open_memstream(&text_, &size_)) {
    if (stream_ == nullptr) {
      throw std::bad_alloc();
    }
  }
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;
  ~Transcript() {
    std::fclose(stream_);
    std::free(text_);
  }

  Terminal terminal() const { return {stream_, TerminalTraits()}; }

  std::string text() const {
    std::fflush(stream_);
    return {text_, size_};
  }

 private:
  char* text_ = nullptr;
  size_t size_ = 0;
  std::FILE* stream_;
};

}  // namespace plumb::api
