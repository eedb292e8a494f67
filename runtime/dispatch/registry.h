#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/dispatch_table.h"

namespace relight {

class Library;

/// What one `Library` has collected.
struct Batch {
  struct Implementation {
    std::string name;  ///< An operator's full name, or empty for a fallback.
    DispatchKey key;
    CppFunction kernel;
  };

  std::deque<Operator> operators;
  std::vector<const Operator*> wanted_in_place;
  std::vector<Implementation> implementations;
};

/// Keeps what a `Library` installed registered. When it ends, all that it covered serves again.
class Registration {
 public:
  Registration() = default;
  Registration(Registration&& other) noexcept : batch_(std::exchange(other.batch_, nullptr)) {}
  Registration& operator=(Registration&& other) noexcept;
  ~Registration() { remove(); }

  /// Calls that are running finish with the kernels that they have. Later calls of a removed operator raise.
  void remove() noexcept;
  /// Leaves it registered for good.
  void release() noexcept { batch_ = nullptr; }

 private:
  friend class Registry;
  explicit Registration(const Batch* batch) : batch_(batch) {}

  const Batch* batch_ = nullptr;
};

/// Owns all that was ever registered, behind one lock, which a call takes only to fill an entry of its table.
///
/// Nothing is freed when it is removed: graphs point to schemas, and another thread may be inside a kernel.
class Registry {
 public:
  /// Starts with Relight's own operators and fallbacks.
  static Registry& instance();

  // See `Library`.
  Registration install(std::unique_ptr<Batch> batch);
  void verify(const Batch& batch) const;
  /// Keeps the operator that `library` defined last, with `kernel` for the CPU. No name leads to it: it is for a
  /// `SchemaTable` other than the dispatcher.
  const Operator& adopt(const Library& library, const CppFunction& kernel);

  // See `Dispatcher`.
  std::span<const FunctionSchema* const> overloads(Symbol name) const;
  std::vector<std::reference_wrapper<const Operator>> operators() const;
  const Operator* find(std::string_view full_name) const;
  int64_t generation() const { return generation_.load(std::memory_order_acquire); }

  /// Finds the kernel of `op` for `key`, and enters it in the operator's table. Throws as `select_kernel` does.
  const CppFunction& resolve(const Operator& op, DispatchKey key);

  struct Row {
    DispatchKey key;
    Resolution resolution;
    bool is_fallthrough;
  };
  /// The resolved table, without the keys that nothing serves.
  std::vector<Row> table_of(const Operator& op) const;

 private:
  friend class Registration;
  using Implementation = Batch::Implementation;
  /// The last one for a key covers the others.
  using Implementations = std::vector<const Implementation*>;
  using Schemas = std::vector<const FunctionSchema*>;
  struct Overloads {
    Schemas current;
    /// Once it was handed out, `current` is retired rather than changed.
    mutable bool is_shared = false;
  };

  Registry();
  void remove(const Batch& batch);

  // These need the lock.
  const Operator* lookup(Symbol name, std::string_view overload) const;
  const Operator* lookup(std::string_view full_name) const;
  Schemas& editable_overloads(Symbol name);
  void check(const Batch& batch) const;
  const CppFunction* registered_kernel(const Operator& op, DispatchKey key) const;
  const CppFunction* kernel(const Operator& op, DispatchKey key) const;
  const CppFunction* fallback(DispatchKey key) const;
  Resolution resolution(const Operator& op, DispatchKey key) const;
  const CppFunction& choose(const Operator& op, DispatchKey key) const;
  void forget_kernels(const Batch& changed);

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Batch>> batches_;
  std::deque<Operator> adopted_;
  std::unordered_map<Symbol, Overloads> overloads_;
  std::vector<Schemas> retired_;
  std::unordered_set<const Operator*> removed_;
  std::map<std::string, Implementations, std::less<>> implementations_;  ///< The key is `Implementation::name`.
  std::set<const CppFunction*> built_in_kernels_;
  std::unordered_map<const Operator*, DispatchTable> tables_;
  std::atomic<int64_t> generation_ = 0;
};

}  // namespace relight
