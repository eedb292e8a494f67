#include "api/libtorch/include/script/ivalue.h"

#include <iostream>
#include <map>

#include "api/libtorch/include/script/module.h"
#include "api/libtorch/native.h"
#include "ir/values/class_type.h"
#include "ir/values/conform.h"

namespace own = relight::libtorch;
using own::guarded;
using own::lend;
using own::native;
using own::wrap;

namespace c10::inline on_relight {
namespace {

using Kind = relight::IValue::Kind;

const char* name_of(Kind kind) {
  static const std::map<Kind, const char*> names{{Kind::None, "None"},
                                                 {Kind::Bool, "Bool"},
                                                 {Kind::Int, "Int"},
                                                 {Kind::Float, "Double"},
                                                 {Kind::Complex, "ComplexDouble"},
                                                 {Kind::String, "String"},
                                                 {Kind::Device, "Device"},
                                                 {Kind::Tensor, "Tensor"},
                                                 {Kind::Tuple, "Tuple"},
                                                 {Kind::List, "GenericList"},
                                                 {Kind::Dict, "GenericDict"},
                                                 {Kind::Object, "Object"},
                                                 {Kind::Enum, "Enum"}};
  return names.at(kind);
}

const relight::IValue& expect(const IValue& value, Kind kind) {
  TORCH_CHECK(native(value).is(kind), "Expected ", name_of(kind), " but got ", value.tagKind());
  return native(value);
}

template <class T>
List<T> typed_list(const IValue& value) {
  // An empty list from a pickle does not know its type.
  const List<T> list = value.to<List<T>>();
  TORCH_CHECK(list.empty() || *list.elementType() == *getTypePtr<T>(), "Expected a list of ", *getTypePtr<T>(),
              " but got ", *value.type());
  return list;
}

}  // namespace

IValue::IValue() noexcept { new (&room_) relight::IValue(); }
IValue::IValue(const IValue& other) noexcept { new (&room_) relight::IValue(native(other)); }
IValue::IValue(IValue&& other) noexcept { new (&room_) relight::IValue(std::move(native(other))); }
IValue::IValue(at::Tensor tensor) noexcept { new (&room_) relight::IValue(std::move(native(tensor))); }
IValue::IValue(const Scalar& number) { new (&room_) relight::IValue(native(number)); }
IValue::IValue(std::string text) { new (&room_) relight::IValue(std::move(text)); }
IValue::IValue(Device device) { new (&room_) relight::IValue(native(device)); }
IValue::IValue(const intrusive_ptr<ivalue::Tuple>& tuple) : IValue(tuple->handle()) {}
IValue::IValue(const intrusive_ptr<ivalue::Object>& object) : IValue(object->handle()) {}
IValue::~IValue() { std::destroy_at(&native(*this)); }

IValue& IValue::operator=(const IValue& other) noexcept {
  if (this != &other) native(*this) = native(other);
  return *this;
}

IValue& IValue::operator=(IValue&& other) noexcept {
  native(*this) = std::move(native(other));
  return *this;
}

TypePtr IValue::type() const { return wrap(relight::unshaped(native(*this).type())); }
std::string IValue::tagKind() const { return name_of(native(*this).kind()); }

bool IValue::isNone() const { return native(*this).is(Kind::None); }
bool IValue::isBool() const { return native(*this).is(Kind::Bool); }
bool IValue::isInt() const { return native(*this).is(Kind::Int); }
bool IValue::isDouble() const { return native(*this).is(Kind::Float); }
bool IValue::isComplexDouble() const { return native(*this).is(Kind::Complex); }
bool IValue::isString() const { return native(*this).is(Kind::String); }
bool IValue::isDevice() const { return native(*this).is(Kind::Device); }
bool IValue::isTensor() const { return native(*this).is(Kind::Tensor); }
bool IValue::isTuple() const { return native(*this).is(Kind::Tuple); }
bool IValue::isList() const { return native(*this).is(Kind::List); }
bool IValue::isGenericDict() const { return native(*this).is(Kind::Dict); }
bool IValue::isObject() const { return native(*this).is(Kind::Object); }
bool IValue::isEnum() const { return native(*this).is(Kind::Enum); }
bool IValue::isScalar() const { return native(*this).is_number(); }

bool IValue::is_list_of(const TypePtr& element) const {
  return isList() && relight::same_type(*native(*this).to_list().element_type, *element->native());
}

bool IValue::toBool() const { return expect(*this, Kind::Bool).to_bool(); }
int64_t IValue::toInt() const { return expect(*this, Kind::Int).to_int(); }
double IValue::toDouble() const { return expect(*this, Kind::Float).to_double(); }
Device IValue::toDevice() const { return wrap(expect(*this, Kind::Device).to_device()); }
const std::string& IValue::toStringRef() const { return expect(*this, Kind::String).to_str(); }
const at::Tensor& IValue::toTensor() const& { return lend(expect(*this, Kind::Tensor).to_tensor()); }
at::Tensor& IValue::toTensor() & { return const_cast<at::Tensor&>(std::as_const(*this).toTensor()); }
at::Tensor IValue::toTensor() && { return std::as_const(*this).toTensor(); }

Scalar IValue::toScalar() const {
  TORCH_CHECK(isScalar(), "Expected Scalar but got ", tagKind());
  return wrap(native(*this).to_scalar());
}

intrusive_ptr<ivalue::ConstantString> IValue::toString() const {
  return make_intrusive<ivalue::ConstantString>(lend(expect(*this, Kind::String)));
}

intrusive_ptr<ivalue::Tuple> IValue::toTuple() const { return make_intrusive<ivalue::Tuple>(toTupleRef()); }
const ivalue::Tuple IValue::toTupleRef() const { return ivalue::Tuple(lend(expect(*this, Kind::Tuple))); }
List<IValue> IValue::toList() const { return to<List<IValue>>(); }
ArrayRef<IValue> IValue::toListRef() const { return lend(expect(*this, Kind::List).items()); }
List<bool> IValue::toBoolList() const { return typed_list<bool>(*this); }
List<int64_t> IValue::toIntList() const { return typed_list<int64_t>(*this); }
List<double> IValue::toDoubleList() const { return typed_list<double>(*this); }
List<at::Tensor> IValue::toTensorList() const { return typed_list<at::Tensor>(*this); }
std::vector<int64_t> IValue::toIntVector() const { return toIntList().vec(); }
std::vector<double> IValue::toDoubleVector() const { return toDoubleList().vec(); }
std::vector<at::Tensor> IValue::toTensorVector() const { return toTensorList().vec(); }
Dict<IValue, IValue> IValue::toGenericDict() const { return to<Dict<IValue, IValue>>(); }

intrusive_ptr<ivalue::Object> IValue::toObject() const { return make_intrusive<ivalue::Object>(toObjectRef()); }

const ivalue::Object IValue::toObjectRef() const {
  TORCH_CHECK_NOT_IMPLEMENTED(!isModule(), "a module is no plain object here; use toModule");
  return ivalue::Object(lend(expect(*this, Kind::Object)));
}

intrusive_ptr<ivalue::EnumHolder> IValue::toEnumHolder() const {
  const auto& [enumeration, index] = expect(*this, Kind::Enum).to_enum();
  const auto& [name, value] = enumeration->members()[index];
  return make_intrusive<ivalue::EnumHolder>(name, wrap(value));
}

void IValue::dump() const { std::cout << *this << '\n'; }

IValue IValue::deepcopy() const {
  const auto copy = [](const relight::Tensor& tensor) { return own::defined(lend(tensor).clone()); };
  return isModule() ? IValue(toModule().clone())
                    : guarded([&] { return wrap(relight::deep_copy(native(*this), copy)); });
}

bool IValue::isSameIdentity(const IValue& other) const { return relight::identical(native(*this), native(other)); }

bool IValue::equals(const IValue& other) const {
  return guarded([&] { return relight::equal(native(*this), native(other)); });
}

namespace ivalue {

TupleElements::TupleElements(IValue tuple)
    : ArrayRef(lend(expect(tuple, Kind::Tuple).items())), tuple_(std::move(tuple)) {}

intrusive_ptr<Tuple> Tuple::create(const std::vector<IValue>& items) {
  const relight::Args all = native(ArrayRef<IValue>(items));
  return make_intrusive<Tuple>(wrap(relight::IValue::tuple({all.begin(), all.end()})));
}

intrusive_ptr<Tuple> Tuple::createNamed(const std::vector<IValue>& items, const TypePtr& type) {
  const std::optional<relight::IValue> fitted =
      guarded([&] { return relight::conform(native(create(items)->handle()), type->expect<TupleType>()->native()); });
  TORCH_CHECK(fitted, "the items do not fit the type ", *type);
  return make_intrusive<Tuple>(wrap(*fitted));
}

ArrayRef<IValue> Object::slots() const { return lend(native(object_).to_object()->slots); }

IValue Object::getAttr(const std::string& name) const {
  return guarded([&] { return wrap(native(object_).to_object()->attribute(name)); });
}

void Object::setAttr(const std::string& name, const IValue& value) {
  guarded([&] {
    relight::Object& object = *native(object_).to_object();
    const size_t slot = object.type->slot(name);
    const std::optional<relight::IValue> fitted = relight::conform(native(value), object.type->attributes()[slot].type);
    TORCH_CHECK(fitted, "the attribute '", name, "' cannot be ", *value.type());
    object.slots[slot] = *fitted;
  });
}

}  // namespace ivalue
}  // namespace c10::inline on_relight
