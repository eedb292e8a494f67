// Element types and numbers.
#include "api/libtorch/include/core/scalar.h"

#include <atomic>
#include <cmath>
#include <map>

#include "api/libtorch/native.h"

namespace c10::inline on_relight {
namespace {

struct TypeFacts {
  const char* name;
  size_t bytes;
};

#define RELIGHT_FACTS(name, bytes) TypeFacts{#name, bytes},
constexpr std::array type_facts{RELIGHT_SCALAR_TYPES(RELIGHT_FACTS) TypeFacts{"Undefined", 0}};
#undef RELIGHT_FACTS

const TypeFacts& facts_of(ScalarType type) {
  return type_facts[std::min(static_cast<size_t>(type), type_facts.size() - 1)];
}

std::atomic<ScalarType> default_type = kFloat;

}  // namespace

const char* toString(ScalarType type) { return facts_of(type).name; }

std::ostream& operator<<(std::ostream& out, ScalarType type) { return out << toString(type); }

size_t elementSize(ScalarType type) { return facts_of(type).bytes; }

bool isFloatingType(ScalarType type) {
  return type == kHalf || type == kBFloat16 || type == kDouble || std::string_view(toString(type)).starts_with("Float");
}

bool isComplexType(ScalarType type) { return type >= kComplexHalf && type <= kComplexDouble; }

bool isIntegralType(ScalarType type, bool includes_bool) {
  return type <= kLong || (type >= kUInt16 && type <= kUInt64) || (includes_bool && type == kBool);
}

ScalarType promoteTypes(ScalarType a, ScalarType b) {
  using relight::libtorch::native;
  return relight::libtorch::guarded([&] { return static_cast<ScalarType>(promote_types(native(a), native(b))); });
}

bool canCast(ScalarType from, ScalarType to) {
  if (isComplexType(from) && !isComplexType(to)) return false;
  if (isFloatingType(from) && isIntegralType(to, false)) return false;
  return from == kBool || to != kBool;
}

ScalarType toRealValueType(ScalarType type) {
  switch (type) {
    case kComplexHalf: return kHalf;
    case kComplexFloat: return kFloat;
    case kComplexDouble: return kDouble;
    default: return type;
  }
}

ScalarType toComplexType(ScalarType type) {
  switch (toRealValueType(type)) {
    case kHalf: return kComplexHalf;
    case kBFloat16:
    case kFloat: return kComplexFloat;
    case kDouble: return kComplexDouble;
    default: throw Error(c10::str("there is no complex type for ", type));
  }
}

uint16_t bridge::narrow(float value, ScalarType type) {
  return type == kHalf ? relight::half_bits(value) : relight::bfloat16_bits(value);
}

float bridge::widen(uint16_t bits, ScalarType type) {
  return type == kHalf ? relight::from_half_bits(bits) : relight::from_bfloat16_bits(bits);
}

void set_default_dtype(caffe2::TypeMeta type) {
  TORCH_CHECK(isFloatingType(type.toScalarType()), "only floating-point types are supported as the default type");
  default_type = type.toScalarType();
}

caffe2::TypeMeta get_default_dtype() { return scalarTypeToTypeMeta(default_type); }

Scalar Scalar::operator-() const {
  TORCH_CHECK(!isBoolean(), "torch boolean negative, the `-` operator, is not supported.");
  if (isIntegral(false)) return 0 - static_cast<uint64_t>(integer_);
  return isComplex() ? Scalar(-number_) : Scalar(-number_.real());
}

int64_t Scalar::fitted(ScalarType type, bool is_signed) const {
  if (isIntegral(true) && elementSize(type) == sizeof integer_) return integer_;
  // As in libtorch, a negative integer wraps into an unsigned type.
  const double limit = std::ldexp(1.0, static_cast<int>(8 * elementSize(type)) - (is_signed ? 1 : 0));
  const double least = is_signed || isIntegral(true) ? -limit : 0;
  const double value = toDouble();
  const bool fits = value >= least && value < limit;
  if (!fits) throw std::runtime_error(c10::str("value cannot be converted to type ", type, " without overflow"));
  return value < 0 ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value));
}

std::ostream& operator<<(std::ostream& out, const Scalar& scalar) {
  if (scalar.isBoolean()) return out << (scalar.toBool() ? "true" : "false");
  if (scalar.isIntegral(false)) return out << scalar.toLong();
  return scalar.isComplex() ? out << scalar.toComplexDouble() : out << scalar.toDouble();
}

}  // namespace c10::inline on_relight

std::string_view caffe2::TypeMeta::name() const {
  static const std::map<c10::ScalarType, std::string_view> names{
      {c10::kBool, "bool"},
      {c10::kByte, "unsigned char"},
      {c10::kChar, "signed char"},
      {c10::kShort, "short int"},
      {c10::kInt, "int"},
      {c10::kLong, "long int"},
      {c10::kHalf, "c10::Half"},
      {c10::kBFloat16, "c10::BFloat16"},
      {c10::kFloat, "float"},
      {c10::kDouble, "double"},
      {c10::kComplexFloat, "c10::complex<float>"},
      {c10::kComplexDouble, "c10::complex<double>"},
      {c10::ScalarType::Undefined, "nullptr (uninitialized)"}};
  const auto found = names.find(type_);
  return found == names.end() ? c10::toString(type_) : found->second;
}
