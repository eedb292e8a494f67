#include "runtime/fallback/evaluate.h"

#include <algorithm>
#include <cmath>

#include "runtime/fallback/cursor.h"

namespace relight {
namespace {

constexpr int64_t chunk_size = 256;

/// The registers of one node: its result and its operands, each a chunk of elements.
struct Chunks {
  void* result;
  std::array<const void*, 3> operands;
  int64_t count;

  template <class T, class Function>
  void map1(Function function) const {
    const auto* a = static_cast<const T*>(operands[0]);
    auto* out = static_cast<decltype(function(*a))*>(result);
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i]);
  }

  template <class T, class Function>
  void map2(Function function) const {
    const auto* a = static_cast<const T*>(operands[0]);
    const auto* b = static_cast<const T*>(operands[1]);
    auto* out = static_cast<decltype(function(*a, *b))*>(result);
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i], b[i]);
  }
};

// Each case maps the chunk through one C++ expression of `a`, or of `a` and `b`.
#define UNARY(op, expression) \
  case ExprOp::op: chunks.map1<T>([](T a) -> T { return expression; }); return true
#define BINARY(op, expression) \
  case ExprOp::op: chunks.map2<T>([](T a, T b) -> T { return expression; }); return true

bool apply_to_bools(ExprOp op, const Chunks& chunks) {
  using T = bool;
  switch (op) {
    BINARY(And, a && b);
    BINARY(Or, a || b);
    BINARY(Xor, a != b);
    UNARY(Not, !a);
    UNARY(Abs, a);
    default: return false;
  }
}

int64_t divisor(int64_t value) {
  check(value != 0, "ZeroDivisionError: integer division by zero");
  return value;
}

uint64_t bits(int64_t value) { return static_cast<uint64_t>(value); }  // Unsigned arithmetic wraps.

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (uint64_t factor = bits(base), left = bits(exponent); left != 0; left >>= 1, factor *= factor) {
    if ((left & 1) != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

bool apply_to_integers(ExprOp op, const Chunks& chunks) {
  using T = int64_t;
  switch (op) {
    BINARY(Add, T(bits(a) + bits(b)));
    BINARY(Sub, T(bits(a) - bits(b)));
    BINARY(Mul, T(bits(a) * bits(b)));
    BINARY(Div, b == -1 ? T(-bits(a)) : a / divisor(b));
    BINARY(Rem, b == -1 ? 0 : a % divisor(b));
    BINARY(Pow, integer_power(a, b));
    BINARY(Min, std::min(a, b));
    BINARY(Max, std::max(a, b));
    UNARY(Neg, T(-bits(a)));
    UNARY(Abs, a < 0 ? T(-bits(a)) : a);
    BINARY(And, a & b);
    BINARY(Or, a | b);
    BINARY(Xor, a ^ b);
    UNARY(Not, ~a);
    BINARY(ShiftLeft, bits(b) < 64 ? T(bits(a) << b) : 0);
    BINARY(ShiftRight, a >> std::min<uint64_t>(bits(b), 63));
    default: return false;
  }
}

/// Applies an operation that real and complex numbers have alike.
template <class T>
bool apply_to_fields(ExprOp op, const Chunks& chunks) {
  switch (op) {
    BINARY(Add, a + b);
    BINARY(Sub, a - b);
    BINARY(Mul, a * b);
    BINARY(Div, a / b);
    BINARY(Pow, std::pow(a, b));
    UNARY(Neg, -a);
    UNARY(Abs, std::abs(a));
    UNARY(Sqrt, std::sqrt(a));
    UNARY(Exp, std::exp(a));
    UNARY(Log, std::log(a));
    UNARY(Tanh, std::tanh(a));
    UNARY(Sin, std::sin(a));
    UNARY(Cos, std::cos(a));
    default: return false;
  }
}

template <class T>
bool apply_to_floats(ExprOp op, const Chunks& chunks) {
  switch (op) {
    BINARY(Rem, std::fmod(a, b));
    BINARY(Min, b < a || std::isnan(b) ? b : a);
    BINARY(Max, b > a || std::isnan(b) ? b : a);
    UNARY(Floor, std::floor(a));
    UNARY(Ceil, std::ceil(a));
    UNARY(Round, std::nearbyint(a));
    UNARY(Trunc, std::trunc(a));
    UNARY(Expm1, std::expm1(a));
    UNARY(Log1p, std::log1p(a));
    UNARY(Erf, std::erf(a));
    BINARY(Atan2, std::atan2(a, b));
    BINARY(CopySign, std::copysign(a, b));
    default: return apply_to_fields<T>(op, chunks);
  }
}

#undef UNARY
#undef BINARY

template <class T>
bool apply_arithmetic(ExprOp op, const Chunks& chunks) {
  if (op == ExprOp::Equal) {
    chunks.map2<T>(std::equal_to());
    return true;
  }
  if constexpr (std::is_same_v<T, Complex>) {
    return apply_to_fields<T>(op, chunks);
  } else if (op == ExprOp::Less || op == ExprOp::LessEqual) {
    op == ExprOp::Less ? chunks.map2<T>(std::less()) : chunks.map2<T>(std::less_equal());
    return true;
  } else if constexpr (std::is_floating_point_v<T>) {
    return apply_to_floats<T>(op, chunks);
  } else {
    return std::is_same_v<T, bool> ? apply_to_bools(op, chunks) : apply_to_integers(op, chunks);
  }
}

template <class T>
bool apply_function(const ScalarFunction& function, const Chunks& chunks) {
  const auto map = [&](auto* pointer) {
    if (pointer) chunks.map2<T>([&](T a, T b) { return static_cast<T>(pointer(a, b)); });
    return pointer != nullptr;
  };
  if constexpr (std::is_same_v<T, Complex>) {
    return map(function.on_complex);
  } else if constexpr (std::is_floating_point_v<T>) {
    return map(function.on_reals);
  } else {
    return map(function.on_integers);
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_same_v<To, Complex> && !std::is_same_v<From, Complex>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_same_v<From, Complex> && !std::is_same_v<To, Complex>) {
    return convert<To>(value.real());
  } else if constexpr (std::is_same_v<To, int64_t> && std::is_floating_point_v<From>) {
    return truncate(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
void apply_cast(DType dtype, const Chunks& chunks) {
  if constexpr (std::is_floating_point_v<From>) {
    if (dtype == DType::Int) {  // What is out of range gives the lowest integer of this width, as in `truncate`.
      chunks.map1<From>([](From a) { return std::abs(a) < 0x1p31 ? static_cast<int64_t>(a) : int64_t{INT32_MIN}; });
      return;
    }
  }
  with_compute_type(dtype, [&]<class To>(To) { chunks.map1<From>([](From a) { return convert<To>(a); }); });
  round_to(dtype, chunks.result, chunks.count);
}

void apply_node(const ExprGraph& graph, const ExprNode& node, const Chunks& chunks) {
  const DType operand = graph.nodes[node.operands[node.op == ExprOp::Select ? 1 : 0]].dtype;
  with_compute_type(operand, [&]<class T>(T) {
    if (node.op == ExprOp::Cast) {
      apply_cast<T>(node.dtype, chunks);
    } else if (node.op == ExprOp::Select) {
      const auto* conditions = static_cast<const bool*>(chunks.operands[0]);
      for (int64_t i = 0; i < chunks.count; ++i) {
        static_cast<T*>(chunks.result)[i] = static_cast<const T*>(chunks.operands[conditions[i] ? 1 : 2])[i];
      }
    } else {
      const bool is_done = node.op == ExprOp::Call ? apply_function<T>(*graph.functions[node.index], chunks)
                                                   : apply_arithmetic<T>(node.op, chunks);
      check(is_done, "it is not defined for {} tensors", operand);
    }
  });
}

}  // namespace

void evaluate(Expr result, Args inputs, const Tensor& output) {
  const ExprGraph& graph = result.graph();
  const Dims order = output.geometry().order();
  const int64_t capacity = std::min<int64_t>(chunk_size, output.numel());
  const auto chunk_bytes = capacity * int64_t{sizeof(Complex)};
  const auto registers = std::make_unique_for_overwrite<std::byte[]>(chunk_bytes * (result.id() + 1));
  const auto chunk = [&](int32_t id) { return registers.get() + (std::max(id, 0) * chunk_bytes); };

  std::vector<Cursor> readers;
  for (int32_t id = 0; id <= result.id(); ++id) {
    const ExprNode& node = graph.nodes[id];
    if (node.op == ExprOp::Input) {
      const Tensor& input = inputs[node.index].to_tensor();
      readers.emplace_back(input, input.geometry().broadcast_to(output.sizes()).permuted(order));
    } else if (node.op == ExprOp::Constant) {
      with_compute_type(node.dtype, [&]<class T>(T value) {
        graph.constants[node.index].store(reinterpret_cast<std::byte*>(&value), compute_type(node.dtype));
        std::fill_n(reinterpret_cast<T*>(chunk(id)), capacity, value);
      });
    }
  }

  Cursor writer(output, output.geometry().permuted(order));
  for (int64_t left = output.numel(); left > 0; left -= capacity) {
    const int64_t count = std::min(left, capacity);
    auto reader = readers.begin();
    for (int32_t id = 0; id <= result.id(); ++id) {
      const ExprNode& node = graph.nodes[id];
      if (node.op == ExprOp::Input) {
        (reader++)->read(chunk(id), count);
      } else if (node.op != ExprOp::Constant) {
        apply_node(graph, node,
                   {chunk(id), {chunk(node.operands[0]), chunk(node.operands[1]), chunk(node.operands[2])}, count});
      }
    }
    writer.write(chunk(result.id()), count);
  }
}

}  // namespace relight
