#include "backends/codegen/element_code.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/codegen/precise_math.h"
#include "backends/codegen/vector_math.h"
#include "ir/types/dtype_traits.h"
#include "ir/types/float8.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/formula.h"
#include "runtime/keys/captured_graph.h"

namespace relight {
namespace {

using namespace emit;

constexpr int64_t float_one = std::bit_cast<int32_t>(1.F);

Element memory_type(DType dtype) {
  switch (dtype) {
    case DType::Short:
    case DType::UInt16:
    case DType::BFloat16: return Element::I16;
    case DType::Int:
    case DType::UInt32: return Element::I32;
    case DType::Half: return Element::F16;
    default: return size_of(dtype) == 1 ? Element::I8 : register_type(dtype);
  }
}

/// The machine of a `Float8Codec` that emits code.
struct EmittedWords {
  using Word = Val;
  static Val select(Val condition, Val if_true, Val if_false) { return emit::select(condition, if_true, if_false); }
  static Val equal(Val a, Val b) { return emit::equal(a, b); }
  static Val add_floats(Val a, Val b) { return bit_cast(as_float(a) + as_float(b), Element::I32); }
  static Val as_float(Val bits) { return bit_cast(convert(bits, Element::I32), Element::F32); }
};

Val widen(Val stored, DType dtype) {
  if (is_float8(dtype))
    return bit_cast(Float8Codec<EmittedWords>(dtype).decode(zero_extend(stored, Element::I32)), Element::F32);
  if (dtype == DType::BFloat16) return bit_cast(zero_extend(stored, Element::I32) << 16, Element::F32);
  return is_unsigned(dtype) ? zero_extend(stored, Element::I64) : convert(stored, register_type(dtype));
}

Val narrow(Val value, DType dtype) {
  if (is_float8(dtype))
    return convert(Float8Codec<EmittedWords>(dtype).encode(bit_cast(value, Element::I32)), Element::I8);
  if (dtype != DType::BFloat16) return convert(value, memory_type(dtype));
  const Val bits = bit_cast(value, Element::I32);
  const Val odd = (bits >> 16) & 1;
  const Val rounded = (bits + odd + 0x7FFF) >> 16;  // To nearest, and to even on a tie.
  return convert(select(equal(value, value), rounded, 0x7FC0), Element::I16);
}

Val emit_cast(Val value, DType dtype) {
  const Element wide = register_type(dtype);
  if (value.shape().element == Element::F32 && wide == Element::I64 && size_of(dtype) == 1) {
    // Vectors of 32 bits convert faster, and a float beyond them is a multiple of 256.
    value = convert(select(intrinsic(Intrinsic::Abs, value) < 0x1p31, value, 0.0), Element::I32);
  }
  if (value.shape().is_float() && wide == Element::I64) {  // As `truncate` does. LLVM leaves the rest undefined.
    const double limit = dtype == DType::Int ? 0x1p31 : 0x1p63;
    value = select(intrinsic(Intrinsic::Abs, value) < limit, value, -limit);
  }
  value = convert(value, wide);
  return dtype == compute_type(dtype) ? value : widen(narrow(value, dtype), dtype);
}

Val lane_pointers(DType dtype, Val pointer, Extent stride, int lanes) {
  return stride.is(1) || lanes == 1 ? pointer : offset(pointer, iota(Element::I64, lanes) * stride, size_of(dtype));
}

/// Every second lane of `a` followed by `b`. In the lanes that come from `b`, it skips one more if `overlaps`.
Val every_second(Val a, Val b, int count, int first, bool overlaps = false) {
  std::vector<int> lanes;
  for (int i = first; std::ssize(lanes) < count; i += 2) lanes.push_back(overlaps && i >= a.lanes() ? i + 1 : i);
  return pick_lanes(a, b, lanes);
}

Mask for_both_parts(const Mask& mask) { return mask ? Mask(interleaved(*mask, *mask)) : mask; }

Val load_complex(DType dtype, Val pointer, Extent stride, int lanes, const Mask& mask) {
  const Element part = register_type(dtype);
  if (stride.is(1)) return load({part, 2 * lanes}, pointer, for_both_parts(mask));
  const Val pointers = stride.is(0) ? pointer : lane_pointers(dtype, pointer, stride, lanes);
  const Shape shape(part, pointers.lanes());
  const Val real = load(shape, pointers, mask);
  return interleaved(real, load(shape, offset(pointers, 1, shape.element_bytes()), mask));
}

void store_complex(DType dtype, Val numbers, Val pointer, Extent stride, int lanes, const Mask& mask) {
  if (stride.is(0)) {
    store(pick_lanes(numbers, numbers, std::array{0, 1}), pointer);
    return;
  }
  const Val real = broadcast(part_of(numbers, 0), lanes);
  const Val imaginary = broadcast(part_of(numbers, 1), lanes);
  if (stride.is(1)) {
    store(interleaved(real, imaginary), pointer, for_both_parts(mask));
    return;
  }
  const Val pointers = lane_pointers(dtype, pointer, stride, lanes);
  store(real, pointers, mask);
  store(imaginary, offset(pointers, 1, real.shape().element_bytes()), mask);
}

/// Whether `node` joins two parts or takes one, as `split_complex` has it.
bool moves_parts(const ExprGraph& graph, const ExprNode& node) {
  if (node.op != ExprOp::Call && node.op != ExprOp::Cast) return false;
  return is_complex(node.dtype) || is_complex(graph.nodes[node.operands[0]].dtype);
}

Val emit_unary(ExprOp op, Val a) {
  switch (op) {
    case ExprOp::Neg: return -a;
    case ExprOp::Not: return ~a;
    case ExprOp::Abs: return a.shape().is_float() ? intrinsic(Intrinsic::Abs, a) : max(a, -a);
    case ExprOp::Floor: return intrinsic(Intrinsic::Floor, a);
    case ExprOp::Ceil: return intrinsic(Intrinsic::Ceil, a);
    case ExprOp::Round: return intrinsic(Intrinsic::Round, a);
    case ExprOp::Trunc: return intrinsic(Intrinsic::Trunc, a);
    case ExprOp::Sqrt: return intrinsic(Intrinsic::Sqrt, a);
    case ExprOp::Sin: return sin(a);
    case ExprOp::Cos: return cos(a);
    case ExprOp::Exp: return exp(a);
    case ExprOp::Expm1: return expm1(a);
    case ExprOp::Log: return log(a);
    case ExprOp::Log1p: return log1p(a);
    case ExprOp::Tanh: return tanh(a);
    default: return erf(a);
  }
}

bool divides_integers(const ExprNode& node) {
  return (node.op == ExprOp::Div || node.op == ExprOp::Rem) && is_integral(node.dtype);
}

Val emit_binary(const ExprNode& node, Val a, Val b, bool is_nan_possible) {
  if (divides_integers(node)) {  // The machine traps on zero, and on the lowest integer over -1.
    const Val divisor = select(is_within(b + 1, 2), 1, b);
    const Val negates = equal(b, -1);
    return node.op == ExprOp::Rem ? a % divisor : select(negates, -a, a) / divisor;
  }
  switch (node.op) {
    case ExprOp::Add: return a + b;
    case ExprOp::Sub: return a - b;
    case ExprOp::Mul: return a * b;
    case ExprOp::Div: return a / b;
    case ExprOp::Rem: return precise(Precise::Remainder, a, b);
    case ExprOp::Min: return is_nan_possible ? combine(ReductionKind::Min, a, b) : min(a, b);
    case ExprOp::Max: return is_nan_possible ? combine(ReductionKind::Max, a, b) : max(a, b);
    case ExprOp::And: return a & b;
    case ExprOp::Or: return a | b;
    case ExprOp::Xor: return a ^ b;
    case ExprOp::ShiftLeft: {
      const Val shifted = a << (b & 63);
      return select(is_within(b, 64), shifted, 0);
    }
    case ExprOp::ShiftRight: return a >> select(is_within(b, 64), b, 63);
    case ExprOp::Equal: return equal(a, b);
    case ExprOp::Less: return a < b;
    case ExprOp::LessEqual: return a <= b;
    case ExprOp::Pow: return precise(Precise::Pow, a, b);
    case ExprOp::Atan2: return atan2(a, b);
    default: return intrinsic(Intrinsic::CopySign, a, b);
  }
}

/// The bits of the first operand as an element of the type that the second names.
Scalar bits_as(std::span<const Scalar> operands) {
  int64_t bits = 0;
  operands[0].store(reinterpret_cast<std::byte*>(&bits), static_cast<DType>(operands[1].to_int()));
  return bits;
}

/// Adding this to a small whole float leaves that integer in the low bits.
constexpr double integer_shifter = 0x1.8p23;

/// What is known about a float that is not NaN.
struct Range {
  bool is_small_whole() const { return is_whole && std::max(-lowest, highest) < integer_shifter / 4; }

  bool is_whole = false;
  double lowest = -HUGE_VAL;
  double highest = HUGE_VAL;
};

/// `earlier` has the ranges of the nodes before `node`.
Range range_of(const ExprGraph& graph, const ExprNode& node, std::span<const Range> earlier) {
  if (node.dtype != DType::Float) return {};
  if (node.op == ExprOp::Constant && !graph.constants[node.index].is_variable()) {
    const double value = graph.constants[node.index].to_double();
    return value == std::trunc(value) ? Range{true, value, value} : Range{};
  }
  if (node.op == ExprOp::Round) return {.is_whole = true};
  if (node.op != ExprOp::Add && node.op != ExprOp::Min && node.op != ExprOp::Max) return {};
  const Range& a = earlier[node.operands[0]];
  const Range& b = earlier[node.operands[1]];
  const bool is_whole = a.is_whole && b.is_whole;
  if (node.op == ExprOp::Min) return {is_whole, std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
  if (node.op == ExprOp::Max) return {is_whole, std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  return {is_whole};
}

bool is_defined_for(ExprOp op, DType operand) {
  if (op <= ExprOp::Select || (op >= ExprOp::Equal && op <= ExprOp::LessEqual)) return true;
  if (operand == DType::Bool) return op >= ExprOp::And && op <= ExprOp::Not;
  if (is_integral(operand)) return op <= ExprOp::ShiftRight && op != ExprOp::Pow;
  return op <= ExprOp::Abs || (op >= ExprOp::Floor && op != ExprOp::Call);
}

}  // namespace

Element register_type(DType dtype) {
  switch (compute_type(real_type(dtype))) {
    case DType::Bool: return Element::Bit;
    case DType::Long: return Element::I64;
    case DType::Float: return Element::F32;
    default: return Element::F64;
  }
}

Val interleaved(Val real, Val imaginary) {
  const int count = std::max(real.lanes(), imaginary.lanes());
  const int width = std::max(count, 2);  // Only vectors can be shuffled.
  std::vector<int> lanes;
  for (int i = 0; i < count; ++i) lanes.insert(lanes.end(), {i, width + i});
  const Val first = broadcast(real, width);
  return pick_lanes(first, broadcast(imaginary, width), lanes);
}

Val part_of(Val numbers, int part) {
  return numbers.lanes() == 2 ? lane(numbers, part) : every_second(numbers, numbers, numbers.lanes() / 2, part);
}

bool can_emit_formula(const JitNode& call) {
  const Operator& op = *operator_of(call);
  if (!op.formula) return op.reduction == ReductionKind::Sum || !is_complex(call.output()->type()->dtype());
  ExprGraph graph;
  const auto input = [&](size_t i) { return graph.input(0, call.input(i)->type()->dtype()); };
  return build_formula(call, graph, input) && std::ranges::all_of(graph.nodes, [&](const ExprNode& node) {
           return moves_parts(graph, node) || is_defined_for(node.op, node.dtype);
         });
}

Val load_elements(DType dtype, Val pointer, Extent stride, int lanes, const Mask& mask) {
  if (is_complex(dtype)) return load_complex(dtype, pointer, stride, lanes, mask);
  if (stride.is(2) && !mask) {  // Two vectors that share an element reach no further than the last one that is wanted.
    const Shape shape(memory_type(dtype), lanes);
    const Val low = load(shape, pointer);
    return widen(every_second(low, load(shape, offset(pointer, lanes - 1, size_of(dtype))), lanes, 0, true), dtype);
  }
  if (stride.is(0)) return widen(load({memory_type(dtype), pointer.lanes()}, pointer, mask), dtype);
  return widen(load({memory_type(dtype), lanes}, lane_pointers(dtype, pointer, stride, lanes), mask), dtype);
}

Val load_consecutive(DType dtype, Val pointer, int lanes) {
  return widen(load({memory_type(dtype), lanes}, pointer), dtype);
}

void store_elements(DType dtype, Val value, Val pointer, Extent stride, int lanes, const Mask& mask) {
  if (is_complex(dtype)) {
    store_complex(dtype, value, pointer, stride, lanes, mask);
  } else if (stride.is(0)) {
    store(narrow(lane(value, 0), dtype), pointer);
  } else {
    store(broadcast(narrow(value, dtype), lanes), lane_pointers(dtype, pointer, stride, lanes), mask);
  }
}

Val combine(ReductionKind kind, Val a, Val b) {
  if (a.shape().element == Element::Bit)
    return kind == ReductionKind::Sum || kind == ReductionKind::Max ? a | b : a & b;
  if (kind <= ReductionKind::Product) return kind == ReductionKind::Sum ? a + b : a * b;
  const Val extreme = kind == ReductionKind::Max ? max(a, b) : min(a, b);
  return a.shape().is_float() ? select(equal(b, b), extreme, b) : extreme;
}

Val emit_scalar(const Scalar& value, DType dtype) {
  return category(dtype) == Category::Integer ? Val(value.to_int()) : constant(register_type(dtype), value.to_double());
}

Val emit_operation(const ExprNode& node, std::span<const Val> operands, bool second_may_be_nan) {
  if (node.op == ExprOp::Cast) return emit_cast(operands[0], node.dtype);
  if (node.op == ExprOp::Select) return select(operands[0], operands[1], operands[2]);
  return operands.size() == 1 ? emit_unary(node.op, operands[0])
                              : emit_binary(node, operands[0], operands[1], second_may_be_nan);
}

CheckedIndex::CheckedIndex(Val index, Val size, bool wraps)
    : position(wraps ? index + select(index < 0, size, 0) : index), is_valid(is_within(position, size)) {}

ElementCode::ElementCode(const LoopForm& form, KernelDescription& kernel)
    : form_(form),
      constants_(form.exprs.nodes.size()),
      may_be_nan_(form.exprs.nodes.size(), true),
      needs_no_check_(form.exprs.nodes.size()) {
  kernel.structural(form.exprs.nodes.size());
  std::vector<Range> ranges;
  for (size_t id = 0; id < form.exprs.nodes.size(); ++id) {
    const ExprNode& node = form.exprs.nodes[id];
    kernel.structural(static_cast<int64_t>(node.op) | static_cast<int64_t>(node.dtype) << 8 |
                      int64_t{node.index} << 16);
    kernel.structural(int64_t{node.operands[0] + 1} | int64_t{node.operands[1] + 1} << 20 |
                      int64_t{node.operands[2] + 1} << 40);
    ranges.push_back(range_of(form.exprs, node, ranges));
    const bool casts_to_byte = node.op == ExprOp::Cast && (node.dtype == DType::Byte || node.dtype == DType::Char);
    if (casts_to_byte) needs_no_check_[id] = kernel.structural(ranges[node.operands[0]].is_small_whole());
    if (node.op != ExprOp::Constant) continue;
    const Scalar& value = form.exprs.constants[node.index];
    const Scalar bits = Scalar::computed(bits_as, {value, static_cast<int64_t>(compute_type(node.dtype))});
    if (bits.is_variable()) {
      constants_[id] = kernel.variable(bits.to_size());
    } else {
      constants_[id] =
          bits == 0 || bits == float_one ? kernel.fixed(bits.to_int()) : kernel.variable_bits(bits.to_int());
    }
    may_be_nan_[id] = kernel.structural(value.is_variable() || std::isnan(value.to_double()));
  }
  kernel.structural(form.result);
  for (const LoopForm::Source& source : form.sources) {
    for (const size_t choice : {static_cast<size_t>(source.kind), source.access, size_t{source.wraps},
                                static_cast<size_t>(source.reduction), source.operands.size()}) {
      kernel.structural(choice);
    }
    for (const int32_t operand : source.operands) kernel.structural(operand);
    std::vector<IndexedDimension>& indexed = indexed_.emplace_back();
    for (int64_t dim = 0; dim < source.indexed.rank(); ++dim)
      indexed.push_back({kernel.variable(source.indexed.sizes[dim]), kernel.variable(source.indexed.strides[dim])});
  }
  kernel.structural(form.accesses.size());
  for (const LoopForm::Access& access : form.accesses) kernel.structural(access.value->type()->dtype());
}

int64_t ElementCode::cost() const {
  constexpr int64_t function_cycles = 10;
  int64_t cycles = 1;
  for (const ExprNode& node : form_.exprs.nodes) {
    if (node.op != ExprOp::Constant && !moves_parts(form_.exprs, node))
      cycles += node.op >= ExprOp::Sqrt || node.op == ExprOp::Pow ? function_cycles : 1;
  }
  return cycles;
}

ElementEmitter::ElementEmitter(const ElementCode& code, const std::function<Loops(const LoopForm::Source&)>& loops_of,
                               Loops reduction_loops, std::function<Val(const LoopForm::Source&, DType)> emit_source)
    : code_(code), emit_source_(std::move(emit_source)), values_(code.form_.exprs.nodes.size()) {
  for (const ExprNode& node : code.form_.exprs.nodes) {
    const LoopForm::Source* source = node.op == ExprOp::Input ? &code.form_.sources[node.index] : nullptr;
    Loops loops = source ? loops_of(*source) : 0;
    for (const int32_t operand : operands_of(static_cast<int32_t>(loops_.size()))) loops |= loops_[operand];
    loops_.push_back(source && source->kind == LoopForm::Source::Kind::Reduce ? loops & ~reduction_loops : loops);
  }
}

std::vector<int32_t> ElementEmitter::operands_of(int32_t node) const {
  const ExprNode& expr = code_.form_.exprs.nodes[node];
  if (expr.op == ExprOp::Input) return code_.form_.sources[expr.index].operands;
  return {expr.operands.begin(), std::ranges::find(expr.operands, -1)};
}

void ElementEmitter::hoist(int32_t node, Loops loops) {
  std::vector<bool> is_needed(node + 1);
  is_needed[node] = true;
  for (int32_t id = node; id >= 0; --id) {
    if (!is_needed[id] || values_[id] || (loops_[id] & loops) == 0) continue;
    for (const int32_t operand : operands_of(id)) is_needed[operand] = true;
  }
  for (int32_t id = 0; id <= node; ++id) {
    if (is_needed[id] && (loops_[id] & loops) == 0) value(id);
  }
}

void ElementEmitter::scoped(const Mask& mask, const std::function<void()>& body) {
  const std::vector<std::optional<Val>> outer_values = values_;
  const Mask outer_mask = std::exchange(mask_, mask);
  body();
  values_ = outer_values;
  mask_ = outer_mask;
}

Val ElementEmitter::displacement(const LoopForm::Source& source) {
  const auto& indexed = code_.indexed_[&source - code_.form_.sources.data()];
  Val total = 0;
  for (size_t i = 0; i < source.operands.size(); ++i) {
    const CheckedIndex index(value(source.operands[i]), indexed[i].size, source.wraps);
    fault_if(~index.is_valid);
    total = total + (select(index.is_valid, index.position, 0) * indexed[i].stride);
  }
  return total;
}

void ElementEmitter::fault_if(Val condition) const {
  report_fault(mask_ && condition.lanes() > 1 ? condition & *mask_ : condition);
}

Val ElementEmitter::value(int32_t node) {
  if (!values_[node]) {
    const Val emitted = emit_node(node);
    values_[node] = emitted;
  }
  return *values_[node];
}

Val ElementEmitter::emit_node(int32_t node) {
  const ExprNode& expr = code_.form_.exprs.nodes[node];
  if (expr.op == ExprOp::Input) return emit_source_(code_.form_.sources[expr.index], expr.dtype);
  if (expr.op == ExprOp::Constant) {
    const Val bits = code_.constants_[node];
    const Element type = register_type(expr.dtype);
    if (type == Element::Bit) return convert(bits, type);
    return bit_cast(type == Element::F32 ? convert(bits, Element::I32) : bits, type);
  }
  if (expr.op == ExprOp::Add) {
    for (const int side : {0, 1}) {
      const ExprNode& other = code_.form_.exprs.nodes[expr.operands[1 - side]];
      if (other.op == ExprOp::Exp && expr.dtype == DType::Float && code_.constants_[expr.operands[side]].is(float_one))
        return one_plus_exp(value(other.operands[0]));
    }
  }
  std::vector<Val> operands;
  for (const int32_t operand : operands_of(node)) operands.push_back(value(operand));
  if (moves_parts(code_.form_.exprs, expr)) {
    if (is_complex(expr.dtype)) return interleaved(operands[0], operands[1]);
    return part_of(operands[0], expr.op == ExprOp::Cast ? 0 : 1);
  }
  if (code_.needs_no_check_[node]) operands[0] = bit_cast(operands[0] + integer_shifter, Element::I32);
  if (divides_integers(expr)) fault_if(equal(operands[1], 0));
  return emit_operation(expr, operands, operands.size() < 2 || code_.may_be_nan_[expr.operands[1]]);
}

}  // namespace relight
