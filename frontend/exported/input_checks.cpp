#include "frontend/exported/input_checks.h"

#include <cmath>

#include "frontend/exported/linear_size.h"

namespace relight::exported {
namespace {

/// Tracing takes every variable size to be at least this, whatever its author meant.
constexpr int64_t assumed_least = 2;

/// A number that the caller chose, with its name for messages.
struct Given {
  std::string subject;
  Value* value;
};

class InputChecker {
 public:
  InputChecker(const Emitter& emitter, const Program& program) : emitter_(emitter), body_(program.body) {
    for (const auto& [expression, range] : program.ranges) {
      if (const std::optional<LinearSize> form = LinearSize::parse(expression)) ranges_[*form] = range;
    }
  }

  void check_leaf(const Operand& declared, const Leaf& leaf) {
    if (declared.kind == Operand::Kind::Literal) {
      check_fixed({leaf.path, leaf.value}, declared.literal);
    } else if (declared.type == TypeKind::Tensor) {
      check_tensor(leaf, body_.tensor(declared.name));
    } else if (declared.type == TypeKind::Int) {
      check_size({leaf.path, leaf.value}, body_.integer(declared.name));
    }
  }

 private:
  /// What the first size with some symbol has made of it.
  struct Binding {
    Given source;
    Value* symbol;
  };

  Value* with(std::string_view name, Value* value, const IValue& constant) const {
    return emitter_.call(name, {value, emitter_.constant(constant)});
  }

  void require(Value* condition, const Given& given, std::string_view wanted) const {
    emitter_.unless(condition).raise(
        {given.subject + " is ", given.value, fmt::format(", but the model was exported for {}", wanted)});
  }

  void check_fixed(const Given& given, const IValue& fixed) const {
    if (fixed.is_none()) return;  // Its type has no other value.
    const bool is_nan = fixed.is(IValue::Kind::Float) && std::isnan(fixed.to_double());
    require(is_nan ? emitter_.call("aten::isnan", {given.value}) : with("aten::eq", given.value, fixed), given,
            to_string(fixed));
  }

  void check_tensor(const Leaf& leaf, const TracedTensor& traced) {
    const int64_t rank = std::ssize(traced.sizes);
    check_fixed({"the number of dimensions of " + leaf.path, emitter_.call("aten::dim", {leaf.value})}, rank);
    for (int64_t dim = 0; dim < rank; ++dim)
      check_size({fmt::format("{}.size({})", leaf.path, dim), with("aten::size", leaf.value, dim)}, traced.sizes[dim]);
  }

  void check_size(const Given& given, const TracedInt& traced) {
    const std::optional<LinearSize> form =
        traced.expression.empty() ? std::nullopt : LinearSize::parse(traced.expression);
    if (traced.expression.empty() || (form && form->factor == 0)) {
      check_fixed(given, form ? form->offset : traced.example);
    } else if (form) {
      check_range(given, *form);
      check_symbol(given, *form);
    }
  }

  void check_range(const Given& given, const LinearSize& form) const {
    const auto found = ranges_.find(form);
    if (found == ranges_.end()) return;
    const std::optional<int64_t> least = found->second.least > assumed_least ? found->second.least : std::nullopt;
    const std::optional<int64_t> most = found->second.most;
    const std::string wanted =
        least && most ? fmt::format("{} to {}", *least, *most)
                      : fmt::format("at {} {}", least ? "least" : "most", least.value_or(most.value_or(0)));
    if (least) require(with("aten::ge", given.value, *least), given, wanted);
    if (most) require(with("aten::le", given.value, *most), given, wanted);
  }

  void check_symbol(const Given& given, const LinearSize& form) {
    const auto [entry, is_first] = bindings_.try_emplace(form.symbol, Binding{given});
    const auto& [source, symbol] = entry->second;
    if (is_first) {
      entry->second.symbol = solve(given, form);
      return;
    }
    Value* wanted = form.factor == 1 ? symbol : with("aten::mul", symbol, form.factor);
    if (form.offset != 0) wanted = with("aten::add", wanted, form.offset);
    emitter_.unless(emitter_.call("aten::eq", {given.value, wanted}))
        .raise({given.subject + " is ", given.value, ", but must be ", wanted,
                fmt::format(", since {} is ", source.subject), source.value});
  }

  Value* solve(const Given& given, const LinearSize& form) const {
    Value* multiple = form.offset == 0 ? given.value : with("aten::sub", given.value, form.offset);
    if (form.factor == 1) return multiple;
    require(
        with("aten::eq", with("aten::remainder", multiple, form.factor), 0), given,
        fmt::format("multiples of {}{}", form.factor, form.offset == 0 ? "" : fmt::format(" plus {}", form.offset)));
    return with("aten::floordiv", multiple, form.factor);
  }

  const Emitter& emitter_;
  const Body& body_;
  std::map<LinearSize, Range> ranges_;
  std::map<std::string, Binding> bindings_;
};

}  // namespace

void emit_input_checks(const Emitter& emitter, const Program& program, const std::vector<Leaf>& leaves) {
  InputChecker checker(emitter, program);
  for (size_t i = 0; i < leaves.size(); ++i) checker.check_leaf(program.arguments[i], leaves[i]);
}

}  // namespace relight::exported
