#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/emit.h"
#include "runtime/target.h"

namespace relight {

/// A function that can be generated. Making one is cheap; LLVM is involved only if its key is new.
class Routine {
 public:
  virtual ~Routine() = default;

  /// Routines with equal keys have the same code.
  virtual const std::string& key() const = 0;
  /// A symbol that only routines with this key have.
  virtual std::string name() const { return key(); }
  virtual void emit(llvm::Module& module) const = 0;
  /// The routines that it calls by name.
  virtual std::vector<const Routine*> callees() const { return {}; }
};

/// A number that a kernel's code depends on: either built into the code, or read from the call's parameters.
class Extent {
 public:
  Extent() = default;

  /// Whether the code may assume that the number is `value`.
  bool is(int64_t value) const { return parameter_ < 0 && value_ == value; }
  bool is_fixed() const { return parameter_ < 0; }
  /// Code may depend on this only if `is_fixed`.
  Size value() const { return value_; }

  /// Emits it as a 64-bit integer in the open function.
  operator emit::Val() const;

 private:
  friend class KernelDescription;
  friend class KernelCode;
  Extent(Size value, int parameter) : value_(value), parameter_(parameter) {}

  Size value_;
  int parameter_ = -1;
};

/// The routine of a kernel, together with the parameters that run it for one node's sizes.
///
/// A constructor describes the kernel through the methods below, each of which extends the key, the parameters, or
/// both. The code may depend only on what they returned. Sizes that are described as variable thus never cause new
/// code.
class KernelDescription : public Routine {
 public:
  const std::string& key() const final { return key_; }
  std::string name() const final;
  const VariableWords& parameters() const { return parameters_; }

  /// Makes a choice about the code's structure part of the key.
  template <class T>
  T structural(T choice) {
    add_to_key(static_cast<int64_t>(choice));
    return choice;
  }
  Extent fixed(int64_t value) { return {structural(value), -1}; }
  Extent variable(Size value);
  /// The same for the bits of a number, which need not be a size. The result has no `value`.
  Extent variable_bits(int64_t bits);
  /// Fixed if it is 0 or 1, which allow better code.
  Extent stride(Size value) { return value == 0 || value == 1 ? fixed(value) : variable(value); }

  /// Emits the address of an operand in the open function.
  static emit::Val operand_pointer(int operand);

 protected:
  explicit KernelDescription(std::string kind);

  /// Appends numbers whose count is structural. Returns the position of the first.
  int add_parameters(const std::vector<Size>& values);

 private:
  void add_to_key(int64_t word) { key_.append(reinterpret_cast<const char*>(&word), sizeof word); }

  std::string kind_;
  std::string key_;
  VariableWords parameters_;
};

/// A kernel that is a `KernelFunction`.
class KernelCode : public KernelDescription {
 public:
  void emit(llvm::Module& module) const final;

  /// The call, which still lacks its function and its parameters.
  KernelCall& call() { return call_; }

  /// Numbers that the code indexes. Their count is structural. Returns the first.
  Extent table(const std::vector<Size>& values) { return {0, add_parameters(values)}; }
  /// Returns a number for `operand_pointer`.
  int add_operand(KernelCall::Operand operand);
  /// Reserves memory that belongs to the running thread. Returns its offset, for `scratch_pointer`.
  Extent add_scratch(Size bytes);

  // In the open function.
  static emit::Val table_pointer(Extent table);
  static emit::Val scratch_pointer(Extent offset);

 protected:
  explicit KernelCode(std::string kind) : KernelDescription(std::move(kind)) {}

  /// Emits the work of the tasks from `begin` to `end`.
  virtual void emit_tasks(emit::Val begin, emit::Val end) const = 0;

 private:
  KernelCall call_;
};

/// Splits `index` into one index for each of `sizes`, of which the last varies fastest.
std::vector<emit::Val> unravel(emit::Val index, std::span<const Extent> sizes);

/// Where part `index` starts and how long it is, if `total` items are split into `parts` as evenly as can be.
std::pair<emit::Val, emit::Val> even_share(emit::Val index, emit::Val parts, emit::Val total);

/// The sum of each index times its stride.
emit::Val dot(std::span<const emit::Val> indices, std::span<const Extent> strides);

}  // namespace relight
