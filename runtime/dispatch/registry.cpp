#include "runtime/dispatch/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "runtime/dispatch/library.h"
#include "runtime/dispatch/variants.h"
#include "runtime/keys/key_fallbacks.h"

namespace relight {
namespace {

using Source = Resolution::Source;

template <class... Parts>
[[noreturn]] void refuse(fmt::format_string<const Parts&...> format, const Parts&... parts) {
  fail(ErrorKind::Usage, format, parts...);
}

/// Throws unless `kernel` can serve `op`.
void check_kernel(const Operator& op, const CppFunction& kernel) {
  if (op.kind == OperatorKind::Builtin) {
    refuse("{} is part of the language: it has no dispatch keys, and takes no kernel", op.schema.full_name());
  }
  const std::optional<FunctionSchema> inferred = kernel.inferred_schema();
  if (const auto difference = inferred ? find_schema_differences(*inferred, op.schema) : std::nullopt) {
    refuse("a kernel does not fit {}: {}", op.schema, *difference);
  }
  if (kernel.parameter_count() > op.schema.arguments.size()) {
    refuse("a kernel does not fit {}: it takes {} arguments", op.schema, kernel.parameter_count());
  }
}

/// Serves graphs that still call an operator that was removed. They may go on with one that was defined just like it.
IValue call_successor(const Operator& op, DispatchKeySet keys, Args args) {
  const Operator* successor = Registry::instance().find(op.schema.full_name());
  if (!successor) fail(ErrorKind::Unsupported, "{} is no longer registered", op.schema.full_name());
  if (successor->schema != op.schema || successor->traits != op.traits) {
    fail(ErrorKind::Unsupported, "{} was registered again with another schema or other traits; load the model again",
         op.schema.full_name());
  }
  return successor->redispatch(keys, args);
}

std::vector<DispatchKey> keys_up_to(DispatchKey last) {
  std::vector<DispatchKey> keys{DispatchKey::Undefined};
  std::ranges::copy(DispatchKeySet::all().keys(), std::back_inserter(keys));
  for (auto alias = static_cast<int>(DispatchKey::StartOfAliasKeys); alias <= static_cast<int>(last); ++alias) {
    keys.push_back(static_cast<DispatchKey>(alias));
  }
  return keys;
}

}  // namespace

Registration& Registration::operator=(Registration&& other) noexcept {
  if (this != &other) remove();
  batch_ = std::exchange(other.batch_, nullptr);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): with a batch the registry exists, and only making it can throw.
void Registration::remove() noexcept {
  if (batch_) Registry::instance().remove(*std::exchange(batch_, nullptr));
}

Registry::Registry() {
  Library library;
  Family::define_all(library);
  define_key_fallbacks(library);
  install(std::move(library.batch_)).release();
  for (const auto& [name, implementations] : implementations_) {
    for (const auto* implementation : implementations) built_in_kernels_.insert(&implementation->kernel);
  }
}

Registry& Registry::instance() {
  static auto* const registry = new Registry;  // Never freed: other statics point into it.
  return *registry;
}

const Operator* Registry::lookup(Symbol name, std::string_view overload) const {
  const auto found = overloads_.find(name);
  if (found == overloads_.end()) return nullptr;
  const auto schema = std::ranges::find(found->second.current, overload, &FunctionSchema::overload);
  return schema == found->second.current.end() ? nullptr : (*schema)->op;
}

const Operator* Registry::lookup(std::string_view full_name) const {
  const std::string_view name = full_name.substr(0, full_name.find('.'));
  return lookup(Symbol(name), full_name.substr(std::min(name.size() + 1, full_name.size())));
}

Registry::Schemas& Registry::editable_overloads(Symbol name) {
  Overloads& overloads = overloads_[name];
  if (std::exchange(overloads.is_shared, false))
    overloads.current = retired_.emplace_back(std::move(overloads.current));
  return overloads.current;
}

void Registry::check(const Batch& batch) const {
  for (const Operator& op : batch.operators) {
    if (const Operator* existing = lookup(op.schema.name, op.schema.overload)) {
      refuse("{} is defined already, as {}", op.schema.full_name(), existing->schema);
    }
    if (implementations_.empty()) continue;
    if (const auto waiting = implementations_.find(op.schema.full_name()); waiting != implementations_.end()) {
      for (const Implementation* implementation : waiting->second) check_kernel(op, implementation->kernel);
    }
  }
  for (const auto& [name, key, kernel] : batch.implementations) {
    if (name.empty()) continue;
    const Symbol symbol(std::string_view(name).substr(0, name.find('.')));
    const auto own = std::ranges::find_if(
        batch.operators, [&](const Operator& op) { return op.schema.name == symbol && op.schema.full_name() == name; });
    if (const Operator* op = own == batch.operators.end() ? lookup(name) : &*own) check_kernel(*op, kernel);
  }
}

Registration Registry::install(std::unique_ptr<Batch> batch) {
  const std::scoped_lock lock(mutex_);
  derive_variants(*batch,
                  [&](const FunctionSchema& schema) { return lookup(schema.name, schema.overload) != nullptr; });
  check(*batch);

  // Tensor overloads come first, so that a tensor is converted to a number only if nothing takes it as it is.
  const auto is_builtin = [](const FunctionSchema* schema) { return schema->op->kind == OperatorKind::Builtin; };
  for (Operator& op : batch->operators) {
    op.schema.op = &op;
    Schemas& schemas = editable_overloads(op.schema.name);
    schemas.insert(is_builtin(&op.schema) ? schemas.end() : std::ranges::find_if(schemas, is_builtin), &op.schema);
  }
  for (const Implementation& added : batch->implementations) implementations_[added.name].push_back(&added);
  forget_kernels(*batch);
  return Registration(batches_.emplace_back(std::move(batch)).get());
}

void Registry::remove(const Batch& batch) {
  const std::scoped_lock lock(mutex_);
  for (const Operator& op : batch.operators) {
    std::erase(editable_overloads(op.schema.name), &op.schema);
    removed_.insert(&op);
  }
  for (const Implementation& gone : batch.implementations) std::erase(implementations_[gone.name], &gone);
  forget_kernels(batch);
}

void Registry::forget_kernels(const Batch& changed) {
  if (tables_.empty()) return;
  std::set<std::string> names;
  for (const Operator& op : changed.operators) names.insert(op.schema.full_name());
  for (const Implementation& implementation : changed.implementations) names.insert(implementation.name);
  const bool has_fallback = names.contains("");
  bool was_used = false;
  for (auto& [op, table] : tables_) {
    if (!has_fallback && !names.contains(op->schema.full_name())) continue;
    table.clear();
    was_used = true;
  }
  if (was_used) generation_.fetch_add(1, std::memory_order_release);
}

void Registry::verify(const Batch& batch) const {
  const std::scoped_lock lock(mutex_);
  for (const Operator& op : batch.operators) {
    const Operator* existing = lookup(op.schema.name, op.schema.overload);
    if (!existing) refuse("{} is not registered", op.schema.full_name());
    if (existing->schema != op.schema) refuse("{} is registered as {}", op.schema, existing->schema);
  }
  for (const auto& [name, key, wanted] : batch.implementations) {
    if (name.empty()) {
      if (!fallback(key)) refuse("{} has no fallback", key);
      continue;
    }
    const Operator* op = lookup(name);
    if (!op) refuse("{} is not registered", name);
    check_kernel(*op, wanted);
    if (!kernel(*op, key)) refuse("{} has no kernel for {}", name, key);
  }
}

const Operator& Registry::adopt(const Library& library, const CppFunction& kernel) {
  const std::scoped_lock lock(mutex_);
  Operator& kept = adopted_.emplace_back(library.batch_->operators.back());
  kept.schema.op = &kept;
  kept.cpu_kernel = [&kept, kernel](Args args) { return kernel(kept, {DispatchKey::CPU}, args); };
  return kept;
}

std::span<const FunctionSchema* const> Registry::overloads(Symbol name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = overloads_.find(name);
  if (found == overloads_.end()) return {};
  found->second.is_shared = true;
  return found->second.current;
}

std::vector<std::reference_wrapper<const Operator>> Registry::operators() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::reference_wrapper<const Operator>> all;
  for (const auto& [name, overloads] : overloads_) {
    for (const FunctionSchema* schema : overloads.current) all.emplace_back(*schema->op);
  }
  return all;
}

const Operator* Registry::find(std::string_view full_name) const {
  const std::scoped_lock lock(mutex_);
  return lookup(full_name);
}

const CppFunction* Registry::registered_kernel(const Operator& op, DispatchKey key) const {
  const auto found = implementations_.find(op.schema.full_name());
  if (found == implementations_.end() || lookup(op.schema.name, op.schema.overload) != &op) return nullptr;
  const auto newest_first = std::views::reverse(found->second);
  const auto newest = std::ranges::find(newest_first, key, &Implementation::key);
  return newest == newest_first.end() ? nullptr : &(*newest)->kernel;
}

const CppFunction* Registry::kernel(const Operator& op, DispatchKey key) const {
  const CppFunction* registered = registered_kernel(op, key);
  return registered ? registered : own_kernel(op, key);
}

const CppFunction* Registry::fallback(DispatchKey key) const {
  for (const Implementation* implementation : std::views::reverse(implementations_.at(""))) {
    if (runtime_keys(implementation->key).has(key)) return &implementation->kernel;
  }
  return nullptr;
}

Resolution Registry::resolution(const Operator& op, DispatchKey key) const {
  return resolve_key(key, [&](DispatchKey other) { return kernel(op, other) != nullptr; }, fallback(key) != nullptr);
}

const CppFunction& Registry::choose(const Operator& op, DispatchKey key) const {
  static const auto* const successor = new CppFunction(call_successor);
  static const auto* const ends_region = new CppFunction([](const Operator&, DispatchKeySet, Args) -> IValue {
    throw NeedsData("a registered kernel covers its definition");
  });
  if (removed_.contains(&op)) return *successor;
  if (op.kind == OperatorKind::Builtin) return *own_kernel(op, DispatchKey::CPU);
  // Generated code follows from the definition, and so would pass by a kernel that covers it. One of
  // Relight's own only does the same faster.
  const CppFunction* on_cpu = registered_kernel(op, DispatchKey::CPU);
  const bool is_covered = op.kind != OperatorKind::Opaque && on_cpu && !built_in_kernels_.contains(on_cpu);
  if (is_covered && (key == DispatchKey::Functionalize || key == DispatchKey::Meta)) return *ends_region;

  const auto [source, registered] = resolution(op, key);
  const CppFunction* found = source == Source::Kernel ? kernel(op, registered) : nullptr;
  if (source == Source::Fallback) found = fallback(key);
  if (found && (!found->is_fallthrough() || key != DispatchKey::Undefined)) return *found;
  if (source == Source::Ambiguous) {
    fail(ErrorKind::Unsupported,
         "{} has a kernel for CompositeImplicitAutograd, and one for a key under AutogradOther that it would hide; "
         "register one for AutogradOther",
         op.schema.full_name());
  }
  std::vector<DispatchKey> served = keys_up_to(DispatchKey::EndOfAliasKeys);
  std::erase_if(served, [&](DispatchKey other) { return !kernel(op, other) || kernel(op, other)->is_fallthrough(); });
  fail(ErrorKind::Unsupported, "{} has no kernel for {}; it has {}", op.schema.full_name(), key,
       served.empty() ? "none at all" : fmt::format("kernels for {}", fmt::join(served, ", ")));
}

const CppFunction& Registry::resolve(const Operator& op, DispatchKey key) {
  const std::scoped_lock lock(mutex_);
  DispatchTable& table = tables_[&op];
  op.cache.table.store(&table, std::memory_order_release);
  const CppFunction& chosen = choose(op, key);
  table.enter(key, chosen);
  return chosen;
}

std::vector<Registry::Row> Registry::table_of(const Operator& op) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Row> rows;
  if (op.kind == OperatorKind::Builtin) return rows;
  for (const DispatchKey key : keys_up_to(DispatchKey::EndOfRuntimeBackendKeys)) {
    const Resolution found = resolution(op, key);
    if (found.source == Source::Missing) continue;
    const CppFunction* serving = found.source == Source::Kernel ? kernel(op, found.registered) : fallback(key);
    rows.push_back({key, found, found.source != Source::Ambiguous && serving->is_fallthrough()});
  }
  return rows;
}

}  // namespace relight
