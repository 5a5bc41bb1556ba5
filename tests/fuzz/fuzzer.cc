// fuzzer --target=NAME [libFuzzer's flags] CORPUS...
//
// Changing a byte of a protobuf message mostly breaks the lengths around it, so the mutations here
// go down to one field, change that, and write the lengths again.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "fuzz/targets.h"
#include "fuzz/wire.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace plumb::fuzz {
namespace {

constexpr std::array<int64_t, 14> kOddNumbers = {
    0,          -1,         -7,        255,       65'536,    1 << 30,       INT32_MAX,
    1LL << 31U, 1LL << 32U, INT32_MIN, INT64_MAX, INT64_MIN, INT64_MAX - 1, 1LL << 40U};
constexpr std::array<float, 6> kOddFloats = {0, -1, 1e-40F, 3e38F, INFINITY, NAN};

bool is_text(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](char c) { return c >= ' ' || c == '\n'; });
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  /// Changes one file, or now and then its name.
  std::string mutated(std::string_view input) {
    WireFields parts = parse_wire(input).value_or(WireFields());
    if (parts.size() >= 2) {
      const size_t file = one_in(2) ? 0 : below(parts.size() / 2);
      mutate_bytes(parts[2 * file + (one_in(12) ? 0 : 1)].bytes);
    }
    return to_wire(parts);
  }

  /// Puts a part of one of `other`'s files at the same place in the first file of `input`.
  std::string crossed(std::string_view input, std::string_view other) {
    WireFields parts = parse_wire(input).value_or(WireFields());
    const WireFields others = parse_wire(other).value_or(WireFields());
    if (parts.size() >= 2 && others.size() >= 2) {
      graft(parts[1].bytes, others[1].bytes);
    }
    return to_wire(parts);
  }

 private:
  size_t below(size_t count) { return count == 0 ? 0 : random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  int64_t odd_number() {
    return one_in(2) ? kOddNumbers[below(kOddNumbers.size())] : static_cast<int64_t>(below(24)) - 4;
  }

  static WireFields fields_in(const std::string& bytes) {
    return is_text(bytes) && !bytes.starts_with('\n') ? WireFields()
                                                      : parse_wire(bytes).value_or(WireFields());
  }

  /// Fields that hold more are likelier.
  WireField& pick(WireFields& fields) {
    WireField& a = fields[below(fields.size())];
    WireField& b = fields[below(fields.size())];
    return a.bytes.size() > b.bytes.size() || one_in(4) ? a : b;
  }

  void mutate_bytes(std::string& bytes) {
    if (WireFields fields = fields_in(bytes); !fields.empty() && !one_in(40)) {
      mutate_fields(fields);
      bytes = to_wire(fields);
    } else if (one_in(2)) {
      is_text(bytes) ? replace_written_number(bytes) : replace_stored_number(bytes);
    } else {
      const size_t size = bytes.size();
      bytes.resize(size + (one_in(2) && size > 0 ? 0 : 64));
      bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    }
  }

  void mutate_fields(WireFields& fields) {
    WireField& field = pick(fields);
    if (one_in(20)) {
      fields.erase(fields.begin() + (&field - fields.data()));
    } else if (one_in(20)) {
      fields.insert(fields.begin() + static_cast<ptrdiff_t>(below(fields.size())),
                    WireField(field));
    } else if (one_in(40)) {
      fields.push_back({1 + below(20), WireType::Varint, static_cast<uint64_t>(odd_number())});
    } else if (field.type == WireType::Varint) {
      field.integer = static_cast<uint64_t>(odd_number());
    } else if (field.type == WireType::Bytes) {
      mutate_bytes(field.bytes);
    } else {
      overwrite(field.bytes, kOddFloats[below(kOddFloats.size())]);
    }
  }

  void replace_written_number(std::string& text) {
    constexpr std::string_view kDigits = "-.0123456789";
    const size_t start = text.find_first_of(kDigits, below(text.size()));
    if (start != std::string::npos) {
      text.replace(start, text.find_first_not_of(kDigits, start) - start,
                   one_in(8) ? std::to_string(kOddFloats[below(kOddFloats.size())])
                             : std::to_string(odd_number()));
    }
  }

  void replace_stored_number(std::string& bytes) {
    if (one_in(2) && bytes.size() % sizeof(int64_t) == 0) {
      overwrite(bytes, odd_number());
    } else if (bytes.size() % sizeof(float) == 0) {
      one_in(3) ? overwrite(bytes, kOddFloats[below(kOddFloats.size())])
                : overwrite(bytes, static_cast<int32_t>(odd_number()));
    } else {
      std::string packed;
      append_varint(packed, static_cast<uint64_t>(odd_number()));
      bytes.replace(below(bytes.size()), 1, packed);
    }
  }

  template <typename T>
  void overwrite(std::string& bytes, T value) {
    if (bytes.size() >= sizeof(T)) {
      std::memcpy(&bytes[below(bytes.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
    }
  }

  void graft(std::string& bytes, const std::string& other) {
    WireFields fields = fields_in(bytes);
    WireFields donors = fields_in(other);
    if (fields.empty() || donors.empty()) {
      const bool is_word = other.size() < 32;
      bytes = is_word ? other : bytes.insert(word_in(bytes), other, word_in(other), below(80));
      return;
    }
    const WireField& donor = pick(donors);
    std::vector<WireField*> alike;
    for (WireField& field : fields) {
      if (field.number == donor.number && field.type == WireType::Bytes) {
        alike.push_back(&field);
      }
    }
    if (alike.empty() || one_in(5)) {
      fields.push_back(donor);
    } else {
      graft(alike[below(alike.size())]->bytes, donor.bytes);
    }
    bytes = to_wire(fields);
  }

  size_t word_in(const std::string& text) {
    return std::min(text.find_first_of(" \n", below(text.size())), text.size());
  }

  std::minstd_rand random_;
};

/// libFuzzer gives its callbacks no state, so the first call chooses for all.
const Target& chosen_target(std::string_view name = "") {
  static const Target target(name);
  return target;
}

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t hand_back(const std::string& input, uint8_t* room, size_t room_size) {
  return input.size() > room_size ? 0 : input.copy(reinterpret_cast<char*>(room), room_size);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
#pragma GCC visibility push(default)
extern "C" {

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--target=";
  const std::string_view first = *argc > 1 ? (*argv)[1] : "";
  chosen_target(first.starts_with(kFlag) ? first.substr(kFlag.size()) : "");
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target().run(text_of(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return hand_back(Mutator(seed).mutated(text_of(data, size)), data, max_size);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                 size_t other_size, uint8_t* out, size_t max_size, unsigned seed) {
  return hand_back(Mutator(seed).crossed(text_of(data, size), text_of(other, other_size)), out,
                   max_size);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace plumb::fuzz
