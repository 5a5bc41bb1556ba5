#include "support/memory.h"

#include <cstdlib>
#include <utility>

#include "support/error.h"
#include "support/limits.h"
#include "support/memory_account.h"

namespace plumb {
namespace {

constexpr size_t kSmallestPage = 4096;

/// Larger blocks are aligned here and not by the C library, whose aligned allocator cannot put one
/// where another of the same size was freed, and so lets the heap grow.
constexpr size_t kLeastPaddedBytes = size_t{64} << 10U;

/// Tensors are made everywhere, so the account is found through the thread and not handed down.
MemoryAccount*& current_account() {
  thread_local MemoryAccount* account = nullptr;
  return account;
}

/// The deleter of what `allocate_charged` gives.
struct Block {
  std::shared_ptr<MemoryAccount> account;
  int64_t bytes = 0;
  void* start = nullptr;
  bool is_charged = true;

  void operator()(std::byte* /*memory*/) const {
    std::free(start);
    if (account && is_charged) {
      account->refund(bytes);
    }
  }
};

/// Null if the system has no more, as under `ulimit -v`, even when the caches are gone.
void* ask_system(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  while (::posix_memalign(&memory, alignment, bytes) != 0) {
    if (current_account() == nullptr || !current_account()->evict(static_cast<int64_t>(bytes))) {
      return nullptr;
    }
  }
  return memory;
}

[[noreturn]] void fail_as_refused(size_t bytes) {
  throw OutOfMemory(fmt::format("there is not enough memory for a further {}; try smaller inputs",
                                readable_size(static_cast<int64_t>(bytes))));
}

}  // namespace

bool is_over_memory(const Error& error) {
  return error.kind() == ErrorKind::Memory;
}

MemoryScope::MemoryScope(int64_t limit, Counted counted)
    : MemoryScope(std::make_shared<MemoryAccount>(limit, counted)) {}

MemoryScope::MemoryScope(std::shared_ptr<MemoryAccount> account)
    : account_(std::move(account)), outer_(std::exchange(current_account(), account_.get())) {}

MemoryScope::~MemoryScope() {
  current_account() = outer_;
}

std::shared_ptr<MemoryAccount> MemoryScope::account() {
  return current_account() != nullptr ? current_account()->shared_from_this() : nullptr;
}

std::shared_ptr<std::byte> allocate_charged(size_t bytes, size_t alignment) {
  MemoryAccount* account = current_account();
  Block block{MemoryScope::account(), static_cast<int64_t>(bytes)};
  if (account != nullptr) {
    account->charge(block.bytes, /*is_taken=*/false);
  }
  const bool is_padded = bytes >= kLeastPaddedBytes;
  size_t room = is_padded ? bytes + alignment : bytes;
  void* first = block.start = ask_system(room, is_padded ? alignof(std::max_align_t) : alignment);
  std::align(alignment, bytes, first, room);
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(first), std::move(block));
  if (!memory) {
    fail_as_refused(bytes);
  }
  if (account != nullptr && account->is_watching_closely()) {
    for (size_t offset = 0; offset < bytes; offset += kSmallestPage) {
      memory.get()[offset] = {};
    }
  }
  return memory;
}

bool is_allocated(const std::shared_ptr<const void>& owner) {
  return std::get_deleter<Block>(owner) != nullptr;
}

void set_charged(const std::shared_ptr<const void>& owner, bool is_charged) {
  Block* block = std::get_deleter<Block>(owner);
  if (block == nullptr || !block->account ||
      std::atomic_ref(block->is_charged).load() == is_charged) {
    return;
  }
  if (is_charged) {
    block->account->charge(block->bytes, /*is_taken=*/true);
    std::atomic_ref(block->is_charged).store(true);
  } else if (std::atomic_ref(block->is_charged).exchange(false)) {
    block->account->refund(block->bytes, /*is_freed=*/false);
  }
}

std::shared_ptr<const void> with_charge(std::shared_ptr<const void> owner, size_t bytes) {
  std::shared_ptr<MemoryAccount> account = MemoryScope::account();
  if (!account) {
    return owner;
  }
  account->charge(static_cast<int64_t>(bytes), /*is_taken=*/true);
  const void* memory = owner.get();
  return {memory, [owner = std::move(owner), account = std::move(account),
                   bytes](const void* /*memory*/) mutable {
            owner.reset();
            account->refund(static_cast<int64_t>(bytes));
          }};
}

void make_room(size_t bytes) {
  if (MemoryAccount* account = current_account()) {
    // No machine has so much, and the sum must not overflow.
    const auto wanted = static_cast<int64_t>(std::min(bytes, size_t{1} << 60U));
    account->charge(wanted, /*is_taken=*/false);
    account->refund(wanted, /*is_freed=*/false);
  }
}

void* allocate_uncharged(size_t bytes) {
  make_room(bytes);
  void* memory = ask_system(bytes, alignof(std::max_align_t));
  if (memory == nullptr) {
    fail_as_refused(bytes);
  }
  return memory;
}

std::shared_ptr<const void> retain(std::shared_ptr<const void> object, Remaking cost) {
  return current_account() != nullptr ? current_account()->retain(std::move(object), cost) : object;
}

}  // namespace plumb
