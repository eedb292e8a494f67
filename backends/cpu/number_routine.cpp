#include "backends/cpu/number_routine.h"

#include "backends/codegen/element_code.h"
#include "ir/support/limits.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The table holds the addresses of the services and then of the functions. So the code holds none, and can be cached.
enum Argument : uint8_t { Host, Table };
using Entry = int32_t (*)(void* host, const void* const* table);

class Emission {
 public:
  explicit Emission(const NumberCode& code) : code_(code), answer_(stack_memory(sizeof(int64_t))) {
    for (const DType dtype : code.variables) variables_.emplace_back(constant(register_type(dtype), 0));
  }

  void add(const NumberCode::Block& block) const {
    check_stack();
    for (const NumberCode::Statement& statement : block) std::visit([&](const auto& one) { add(one); }, statement);
  }

 private:
  void add(const NumberCode::Assign& assign) const { variables_[assign.target].set(value(assign.value)); }

  void add(const NumberCode::Ask& ask) const {
    std::vector<Val> arguments{argument(Host), answer_};
    for (const NumberCode::Value id : ask.arguments) {
      const Val number = value(id);
      arguments.push_back(number.shape().is_float() ? bit_cast(number, Element::I64) : convert(number, Element::I64));
    }
    const auto take_answer = [&] {
      if (!ask.answer) return;
      const Element type = register_type(code_.variables[*ask.answer]);
      variables_[*ask.answer].set(convert(load(type == Element::Bit ? Element::I64 : type, answer_), type));
    };
    when(equal(call(address(ask.service), Element::I32, arguments), 0), take_answer, [&] { add(ask.otherwise); });
  }

  void add(const NumberCode::If& choice) const {
    when(value(choice.condition), [&] { add(choice.then); }, [&] { add(choice.otherwise); });
  }

  void add(const NumberCode::While& trips) const {
    while_loop([&] { return value(trips.condition); }, [&] { add(trips.body); });
  }

  static void add(const NumberCode::Leave& /*leave*/) { leave_with_fault(); }

  static Val address(size_t position) {
    return load(Element::Pointer, offset(argument(Table), position, sizeof(void*)));
  }

  /// Formulas are small, so a node that is used twice is emitted twice, and LLVM merges those.
  Val value(NumberCode::Value id) const {
    const ExprNode& node = code_.exprs.nodes[id];
    if (node.op == ExprOp::Input) return variables_[node.index].get();
    if (node.op == ExprOp::Constant) return emit_scalar(code_.exprs.constants[node.index], node.dtype);
    std::vector<Val> operands;
    for (const int32_t operand : node.operands) {
      if (operand >= 0) operands.push_back(value(operand));
    }
    if (node.op != ExprOp::Call) return emit_operation(node, operands);
    return call(address(code_.services.size() + node.index), Element::F64, operands);
  }

  const NumberCode& code_;
  Val answer_;
  std::vector<Variable> variables_;
};

class NumberRoutine final : public Routine {
 public:
  NumberRoutine(const NumberCode& code, int64_t number) : code_(code), key_(fmt::format("numbers_{}", number)) {}

  const std::string& key() const override { return key_; }

  void emit(llvm::Module& module) const override {
    emit::Function function(module, name(), std::array{Element::Pointer, Element::Pointer});
    Emission(code_).add(code_.body);
    function.finish();
  }

 private:
  const NumberCode& code_;
  std::string key_;
};

}  // namespace

NumberFunction compile_numbers(const NumberCode& code, int64_t number, Jit& jit) {
  const NumberRoutine routine(code, number);
  const auto entry = reinterpret_cast<Entry>(jit.address(routine));
  std::vector<const void*> table;
  for (const NumberCode::Service service : code.services) table.push_back(reinterpret_cast<const void*>(service));
  for (const ScalarFunction* function : code.exprs.functions)
    table.push_back(reinterpret_cast<const void*>(function->on_reals));
  return [entry, table = std::move(table)](void* host) { return entry(host, table.data()) == 0; };
}

}  // namespace relight::cpu
