#pragma once

// Enforces a job's memory limit. A job opens a MemoryScope, and what its thread allocates from then
// on is charged to one account. When that is full, caches (support/cached.h) are evicted, and the
// job fails only if that is not enough.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string>

namespace plumb {

class Error;
class MemoryAccount;

/// It does not derive from Error, so that a search cannot mistake it for a failing model variant.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message)
      : message_(std::make_shared<const std::string>(std::move(message))) {}

  const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // so that copying cannot throw
};

/// Whether `Limits::require_memory` threw it. Like OutOfMemory, that is no evidence on the model.
bool is_over_memory(const Error& error);

/// What counts against a limit.
enum class Counted {
  Job,      ///< Its tensors and buffers, since the rest of the process belongs to a host.
  Process,  ///< All that is resident.
};

/// Charges this thread's allocations to an account for as long as it lives. Without one, nothing is
/// counted and caches keep everything.
class MemoryScope {
 public:
  /// The smallest limit allowed, since the program itself needs some memory.
  static constexpr int64_t kSmallestLimit = int64_t{64} << 20;

  explicit MemoryScope(int64_t limit, Counted counted = Counted::Job);
  explicit MemoryScope(std::shared_ptr<MemoryAccount> account);
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope();

  /// That of the thread's innermost scope, or null.
  static std::shared_ptr<MemoryAccount> account();

 private:
  std::shared_ptr<MemoryAccount> account_;
  MemoryAccount* outer_;
};

/// Uninitialized memory, which is charged until it is freed.
std::shared_ptr<std::byte> allocate_charged(size_t bytes, size_t alignment);

/// Whether it came from `allocate_charged`.
bool is_allocated(const std::shared_ptr<const void>& owner);

/// Stops or resumes charging for such memory, as when it is handed to the caller and later
/// released.
void set_charged(const std::shared_ptr<const void>& owner, bool is_charged);

/// Wraps the owner of memory that was allocated or mapped elsewhere, so that it is charged too.
std::shared_ptr<const void> with_charge(std::shared_ptr<const void> owner, size_t bytes);

/// Fails unless `bytes` more would fit, evicting caches if necessary.
void make_room(size_t bytes);

/// As `std::malloc`, after `make_room`. It throws where that would return null.
void* allocate_uncharged(size_t bytes);

}  // namespace plumb
