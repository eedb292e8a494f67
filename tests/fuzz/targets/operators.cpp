#include <fuzzer/FuzzedDataProvider.h>

#include "runtime/dispatch/dispatcher.h"
#include "tests/fuzz/fuzz.h"

namespace relight {
namespace {

/// Draws values of given types: mostly small and so likely to fit each other, and sometimes extreme.
class Drawer {
 public:
  explicit Drawer(FuzzedDataProvider& data) : data_(data) {}

  IValue of(const Type& type) {
    switch (type.kind()) {
      case TypeKind::Bool: return data_.ConsumeBool();
      case TypeKind::Float: return real();
      case TypeKind::Complex: return Complex(real(), real());
      case TypeKind::Number: return data_.ConsumeBool() ? IValue(real()) : IValue(integer());
      case TypeKind::String: return data_.ConsumeRandomLengthString(16);
      case TypeKind::Device: return Device();
      case TypeKind::Tensor: return tensor();
      case TypeKind::Optional: return data_.ConsumeBool() ? of(*type.element()) : IValue();
      case TypeKind::List: {
        std::vector<IValue> items(data_.ConsumeIntegralInRange(0, 4));
        for (IValue& item : items) item = of(*type.element());
        return IValue::list(type.element(), std::move(items));
      }
      default: return integer();
    }
  }

 private:
  int64_t integer() {
    const int choice = data_.ConsumeIntegral<uint8_t>();
    if (choice < 240) return ((choice + 3) % 8) - 2;
    return data_.PickValueInArray<int64_t>({-1000, 11, 15, 1000, INT32_MAX, INT64_MAX, INT64_MIN});
  }

  double real() { return data_.PickValueInArray<double>({1, 0, 0.5, -1, 2, 1e30, -1e30, 1e-30, NAN, INFINITY}); }

  Tensor tensor() {
    const DType dtype = data_.PickValueInArray(
        {DType::Float, DType::Float, DType::Float, DType::Long, DType::Long, DType::Bool, DType::ComplexFloat});
    Dims sizes(data_.ConsumeIntegralInRange(0, 5));
    for (Size& size : sizes) size = data_.PickValueInArray({2, 2, 2, 2, 1, 1, 3, 0});
    const Tensor result = Tensor::empty(dtype, sizes);
    const std::array<Scalar, 2> elements{of(*Type::of(TypeKind::Number)).to_scalar(), integer()};
    size_t count = 0;
    for_each_element(result, [&](std::byte* element) { elements[count++ % 2].store(element, dtype); });
    return result;
  }

  FuzzedDataProvider& data_;
};

}  // namespace

/// Calls any operator that an archive can name, with any arguments of the right types.
void fuzz(std::string_view input) {
  static const auto operators = Dispatcher::instance().operators();
  FuzzedDataProvider data(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  const Operator& op = operators[data.ConsumeIntegral<uint16_t>() % operators.size()];
  if (op.schema.name.space() == "relight") return;
  Drawer drawer(data);
  std::vector<IValue> arguments;
  for (const Argument& formal : op.schema.arguments)
    arguments.push_back(formal.default_value && !data.ConsumeBool() ? *formal.default_value : drawer.of(*formal.type));
  if (std::getenv("FUZZ_SHOW")) fmt::print(stderr, "{}{}\n", op.schema.full_name(), IValue::tuple(arguments));
  try {
    op.call(arguments);
  } catch (const std::length_error&) {  // NOLINT(bugprone-empty-catch): a model reports it as a lack of memory.
  }
}

}  // namespace relight
