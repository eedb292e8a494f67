#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/sizes/size.h"
#include "ir/types/dtype.h"

namespace llvm {
class IRBuilderBase;
class Module;
class Value;
}  // namespace llvm

/// A small language over LLVM's `IRBuilder`, in which a kernel reads like the loops that it generates.
/// It also keeps LLVM's headers out of the kernels' files. Code goes to the `Function` that is open on this thread.
namespace relight::emit {

enum class Element : uint8_t { Bit, I8, I16, I32, I64, F16, F32, F64, Pointer };

/// A scalar, or a vector of several lanes.
struct Shape {
  Shape(Element element, int lanes = 1) : element(element), lanes(lanes) {}

  bool is_float() const { return element >= Element::F16 && element <= Element::F64; }
  int64_t element_bytes() const;
  bool operator==(const Shape&) const = default;

  Element element;
  int lanes;
};

/// A value in the generated code. In an operation, a scalar beside a vector is broadcast, and a constant takes the
/// other operand's type. Integers are signed.
class Val {
 public:
  explicit Val(llvm::Value* value) : value_(value) {}
  template <std::integral T>
  Val(T number) : Val(from_integer(static_cast<int64_t>(number))) {}
  Val(Size number) : Val(int64_t{number}) {}
  Val(double number);

  llvm::Value* get() const { return value_; }
  Shape shape() const;
  int lanes() const { return shape().lanes; }

 private:
  static llvm::Value* from_integer(int64_t number);

  llvm::Value* value_;
};

/// Which lanes count. Nothing means all.
using Mask = std::optional<Val>;

/// Defines `int32_t name(arguments...)` in `module`, with the code that is emitted while this object lives.
class Function {
 public:
  Function(llvm::Module& module, const std::string& name, std::span<const Element> arguments);
  /// Defines a GPU's kernel instead. It takes the words of the arrays 0 and 1 themselves, which are `pointers` pointers
  /// and `integers` integers, and then the address of a 32-bit word that it sets on a fault.
  Function(llvm::Module& module, const std::string& name, int pointers, int integers);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  /// Ends the function. It returns 1 if `report_fault` was reached with a true condition, and else 0.
  void finish();
};

/// Whether the open function is a GPU's kernel, which cannot call the C library.
bool is_on_gpu();
/// LLVM's builder for the open function, through which instructions that only some machines have are emitted.
llvm::IRBuilderBase& builder();

Val argument(int index);
/// Word `index` of the array that the argument `array` points to. It is loaded once, on entry.
Val word_of_argument(int array, int index, Element element);
void report_fault(Val condition);
/// Calls a `Function`, whose result is ignored.
void call(const std::string& name, const std::vector<Val>& arguments);
/// Calls the C function at `address`, which must not throw.
Val call(Val address, Element result, const std::vector<Val>& arguments);
/// Makes a CPU's function return 1 at once.
void leave_with_fault();

// Arithmetic.

Val constant(Shape shape, double value);
Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
Val operator/(Val a, Val b);
Val operator%(Val a, Val b);
Val operator&(Val a, Val b);
Val operator|(Val a, Val b);
Val operator^(Val a, Val b);
Val operator<<(Val a, Val b);
Val operator>>(Val a, Val b);
Val operator-(Val a);
Val operator~(Val a);
// False if either is NaN.
Val equal(Val a, Val b);
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
inline Val operator>(Val a, Val b) { return b < a; }
inline Val operator>=(Val a, Val b) { return b <= a; }
/// `0 <= index && index < size`, for a `size` that is not negative.
Val is_within(Val index, Val size);
Val select(Val condition, Val if_true, Val if_false);
/// Each gives `a` if either is NaN.
inline Val min(Val a, Val b) { return select(b < a, b, a); }
inline Val max(Val a, Val b) { return select(a < b, b, a); }
/// `a * b + c`, fused where the machine can.
Val multiply_add(Val a, Val b, Val c);
/// The same, but rounded only once on every machine.
Val exact_multiply_add(Val a, Val b, Val c);

/// Floating-point functions that LLVM knows. Those that the machine lacks become calls to the C library.
enum class Intrinsic : uint8_t { Abs, Floor, Ceil, Round, Trunc, Sqrt, Exp, Log, Tanh, Sin, Cos, Pow, Atan2, CopySign };
Val intrinsic(Intrinsic which, Val a);
Val intrinsic(Intrinsic which, Val a, Val b);
/// Calls the C library's `double name(double)` on each lane.
Val library_function(const std::string& name, Val a);

/// Converts by value. Bits become 0 or 1; a float must be in the integer's range.
Val convert(Val value, Element element);
Val zero_extend(Val value, Element element);
Val bit_cast(Val value, Element element);

// Vectors.

Val broadcast(Val value, int lanes);
/// `0, 1, ..., lanes - 1`.
Val iota(Element element, int lanes);
/// The first `count` lanes.
Val first_lanes(Val count, int lanes);
/// Lanes of `a` followed by `b`.
Val pick_lanes(Val a, Val b, std::span<const int> lanes);
Val lane(Val vector, int index);
/// Combines all lanes, pairwise.
Val fold_lanes(Val vector, const std::function<Val(Val, Val)>& combine);
Val any(Val bits);
/// Applies `function` to each lane of `a` and `b`, one after the other.
Val map_lanes(Val a, Val b, const std::function<Val(Val, Val)>& function);

// Memory. Pointers need the alignment of an element, or on a GPU that of the vector, up to 16 bytes.

/// `pointer + index * element_bytes`. Either may be a vector.
Val offset(Val pointer, Val index, int64_t element_bytes);
/// Lanes outside `mask` are not read, and are zero. With a vector of pointers, it gathers.
Val load(Shape shape, Val pointer, const Mask& mask = {});
void store(Val value, Val pointer, const Mask& mask = {});
/// Into the second-level cache. The address need not be valid.
void prefetch(Val pointer);
/// The memory is aligned for vectors.
Val stack_memory(int64_t bytes);

/// A local that can be assigned. It ends up in a register.
class Variable {
 public:
  explicit Variable(Val initial);

  Val get() const { return load(shape_, slot_); }
  void set(Val value) const;

 private:
  Shape shape_;
  Val slot_;
};

// Control flow.

void when(Val condition, const std::function<void()>& then, const std::function<void()>& otherwise = nullptr);
void while_loop(const std::function<Val()>& condition, const std::function<void()>& body);
/// Emits a loop, whose `step` must be positive.
void loop(Val begin, Val end, Val step, const std::function<void(Val)>& body);
inline void loop(Val count, const std::function<void(Val)>& body) { loop(0, count, 1, body); }
/// Emits a loop over `[begin, end)` a vector at a time, with a mask for the last part unless the length is known to be
/// whole.
void vector_loop(Val begin, Val end, int lanes, bool is_whole, const std::function<void(Val, const Mask&)>& body);

// The threads of a GPU. A warp of 32 runs in step, and a block of warps shares memory.

inline constexpr int warp_size = 32;

Val thread_in_block();
Val block_in_grid();
/// The `value` that thread number `source` of this warp has. All of the warp must take part.
Val read_in_warp(Val value, Val source);
/// Waits for all threads of the block, and makes their stores visible.
void synchronize_block();
/// New memory that the threads of a block share.
Val shared_memory(int64_t bytes);
void atomic_add(Val value, Val pointer);
/// Replaces the 32 or 64 bits at `pointer` by what `update` makes of them, as one step.
void atomic_update(Element element, Val pointer, const std::function<Val(Val)>& update);

}  // namespace relight::emit
