#include "frontend/pickle/unpickler.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "frontend/pickle/pickle_guard.h"
#include "frontend/pickle/pickle_opcode.h"
#include "frontend/pickle/pickled_tensors.h"
#include "frontend/pickle/quantized_state.h"
#include "ir/graph/module.h"
#include "ir/values/conform.h"
#include "ir/values/custom_class.h"
#include "ir/values/packed_layer.h"

namespace relight {
namespace {

using Opcode = PickleOpcode;

const TypePtr& any() { return Type::of(TypeKind::Any); }

IValue conformed(const IValue& value, const TypePtr& type, std::string_view what) {
  std::optional<IValue> fitted = conform(value, type);
  if (!fitted) fail("{} must be {}, but is {}", what, annotation(*type), annotation(*value.type()));
  return std::move(*fitted);
}

template <TypeKind Element>
IValue typed_list(Args args) {
  return conformed(constructor_argument(args, 0), Type::list(Type::of(Element)), "a list");
}

IValue make_device(Args args) {
  Device device = Device::parse(constructor_argument(args, 0).to_str());
  if (args.size() > 1) device.index = static_cast<int8_t>(args[1].to_int());
  return device;
}

const std::map<std::string_view, PickleConstructor>& constructors() {
  constexpr PickleConstructor complex = [](Args args) -> IValue {
    return Complex(constructor_argument(args, 0).to_double(), constructor_argument(args, 1).to_double());
  };
  constexpr PickleConstructor set_as_list = [](Args args) { return constructor_argument(args, 0); };
  static const std::map<std::string_view, PickleConstructor> all{
      {"torch.jit._pickle.build_intlist", typed_list<TypeKind::Int>},
      {"torch.jit._pickle.build_doublelist", typed_list<TypeKind::Float>},
      {"torch.jit._pickle.build_boollist", typed_list<TypeKind::Bool>},
      {"torch.jit._pickle.build_tensorlist", typed_list<TypeKind::Tensor>},
      {"torch.Size", typed_list<TypeKind::Int>},
      {"torch.device", make_device},
      {"collections.OrderedDict", [](Args) -> IValue { return std::make_shared<Dict>(any(), any()); }},
      {"builtins.complex", complex},
      {"__builtin__.complex", complex},
      {"builtins.set", set_as_list},
      {"__builtin__.set", set_as_list},
  };
  return all;
}

/// The element type that a global such as `torch.FloatStorage` or `torch.float32` names.
std::optional<DType> dtype_of_global(std::string_view name) {
  constexpr std::string_view prefix = "torch.";
  constexpr std::string_view suffix = "Storage";
  if (name == "torch.storage.UntypedStorage") return DType::Byte;
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  return dtype_from_name(name);
}

[[noreturn]] void refuse_global(std::string_view name) {
  fail("it refers to {}, which is not among the globals that Relight reads", name);
}

/// Whether `value` stands for a global that Relight does not know, or for what calling one would have made. Such values
/// are harmless among a tensor's attributes, which are dropped, and refused anywhere else.
bool is_foreign(const IValue& value) {
  return value.is(IValue::Kind::Object) && !value.to_object()->type->is_defined();
}

void refuse_foreign(const IValue& value) {
  if (is_foreign(value)) refuse_global(value.to_object()->type->name());
}

class Unpickler {
 public:
  Unpickler(std::string_view bytes, const PickleContext& context) : rest_(bytes), context_(context) {}

  IValue run() {
    for (auto opcode = read<Opcode>(); opcode != Opcode::Stop; opcode = read<Opcode>()) step(opcode);
    IValue result = pop().value;
    if (!context_.named_type) for_each_value(result, refuse_foreign);
    return result;
  }

 private:
  /// A value, or a global that can be called.
  struct Item {
    IValue value;
    std::function<IValue(Args)> construct;
  };

  std::string_view take(uint64_t count) {
    check(count <= rest_.size(), "it ends too early");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return std::string(text);
  }

  void push(IValue value) { stack_.push_back({std::move(value)}); }

  Item& top() {
    check(stack_.size() > (marks_.empty() ? 0 : marks_.back()), "its stack underflows");
    return stack_.back();
  }

  Item pop() {
    Item item = std::move(top());
    stack_.pop_back();
    guard_.seal(item.value);
    return item;
  }

  std::vector<IValue> pop_values(size_t count) {
    std::vector<IValue> values(count);
    while (count > 0) values[--count] = pop().value;
    return values;
  }

  std::vector<IValue> pop_to_mark() {
    check(!marks_.empty(), "a mark is missing");
    std::vector<IValue> values = pop_values(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }

  void step(Opcode opcode) {
    guard_.count_step();
    switch (opcode) {
      case Opcode::Proto: take(1); break;
      case Opcode::Frame: take(8); break;
      case Opcode::Mark: marks_.push_back(stack_.size()); break;
      case Opcode::None: push({}); break;
      case Opcode::NewTrue: push(true); break;
      case Opcode::NewFalse: push(false); break;
      case Opcode::BinInt: push(read<int32_t>()); break;
      case Opcode::BinInt1: push(read<uint8_t>()); break;
      case Opcode::BinInt2: push(read<uint16_t>()); break;
      case Opcode::Long1: push(long_integer(take(read<uint8_t>()))); break;
      case Opcode::BinFloat: push(std::bit_cast<double>(__builtin_bswap64(read<uint64_t>()))); break;
      case Opcode::ShortBinBytes:
      case Opcode::ShortBinUnicode: push(std::string(take(read<uint8_t>()))); break;
      case Opcode::BinBytes:
      case Opcode::BinUnicode: push(std::string(take(read<uint32_t>()))); break;
      case Opcode::BinUnicode8: push(std::string(take(read<uint64_t>()))); break;
      case Opcode::EmptyTuple: push(IValue::tuple({})); break;
      case Opcode::Tuple1: push(IValue::tuple(pop_values(1))); break;
      case Opcode::Tuple2: push(IValue::tuple(pop_values(2))); break;
      case Opcode::Tuple3: push(IValue::tuple(pop_values(3))); break;
      case Opcode::Tuple: push(IValue::tuple(pop_to_mark())); break;
      case Opcode::EmptySet:
      case Opcode::EmptyList: push(IValue::list(any())); break;
      case Opcode::Append: append(pop_values(1)); break;
      case Opcode::AddItems:
      case Opcode::Appends: append(pop_to_mark()); break;
      case Opcode::EmptyDict: push(std::make_shared<Dict>(any(), any())); break;
      case Opcode::SetItem: set_items(pop_values(2)); break;
      case Opcode::SetItems: set_items(pop_to_mark()); break;
      case Opcode::BinPut: memo_[read<uint8_t>()] = top(); break;
      case Opcode::LongBinPut: memo_[read<uint32_t>()] = top(); break;
      case Opcode::Memoize: memo_.emplace(memo_.size(), top()); break;
      case Opcode::BinGet: recall(read<uint8_t>()); break;
      case Opcode::LongBinGet: recall(read<uint32_t>()); break;
      case Opcode::Global: {
        const std::string module = line();
        stack_.push_back(global(module + "." + line()));
        break;
      }
      case Opcode::StackGlobal: {
        const std::vector<IValue> parts = pop_values(2);
        stack_.push_back(global(parts[0].to_str() + "." + parts[1].to_str()));
        break;
      }
      case Opcode::NewObj:
      case Opcode::Reduce: {
        const IValue arguments = pop().value;
        const Item callee = pop();
        check(callee.construct != nullptr, "it calls something that is no constructor");
        // An enumeration is called on a bare value.
        const Args args = arguments.is(IValue::Kind::Tuple) ? Args(arguments.items()) : as_args(arguments);
        if (!is_foreign(callee.value)) std::ranges::for_each(args, refuse_foreign);
        push(callee.construct(args));
        break;
      }
      case Opcode::Build: build(pop().value); break;
      case Opcode::BinPersId: push(storage(pop().value.items())); break;
      default: fail("it has the opcode {:#04x}, which PyTorch does not write", static_cast<int>(opcode));
    }
  }

  static int64_t long_integer(std::string_view bytes) {
    check(bytes.size() <= sizeof(int64_t), "an integer has more than 64 bits");
    int64_t value = !bytes.empty() && (static_cast<uint8_t>(bytes.back()) & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  void recall(uint32_t index) {
    const auto found = memo_.find(index);
    check(found != memo_.end(), "it refers to an object that it has not defined");
    guard_.count_again(found->second.value);
    stack_.push_back(found->second);
  }

  void append(const std::vector<IValue>& values) {
    if (is_foreign(top().value)) return;
    std::ranges::copy(values, std::back_inserter(guard_.unsealed(top().value).to_list().items));
  }

  void set_items(const std::vector<IValue>& values) {
    check(values.size() % 2 == 0, "a key has no value");
    if (is_foreign(top().value)) return;
    for (size_t i = 0; i < values.size(); i += 2) guard_.unsealed(top().value).to_dict().set(values[i], values[i + 1]);
  }

  Item global(const std::string& name) const {
    if (const auto known = constructors().find(name); known != constructors().end())
      return {.construct = known->second};
    if (const PickleConstructor construct = find_tensor_constructor(name)) return {name, construct};
    if (is_tensor_class(name)) return {name};
    if (const std::optional<DType> dtype = dtype_of_global(name)) return {*dtype};
    if (name == "torch.jit._pickle.restore_type_tag" && context_.annotated_type) {
      return {.construct = [this](Args args) {
        return conformed(constructor_argument(args, 0), context_.annotated_type(constructor_argument(args, 1).to_str()),
                         "a container");
      }};
    }
    if (name.starts_with("__torch__.") && context_.named_type) {
      return {.construct = [type = context_.named_type(QualifiedName(name))](Args args) {
        return instantiate(type, args);
      }};
    }
    if (const std::optional<int64_t> code = quantized_global(name)) return {*code};
    if (context_.named_type) refuse_global(name);  // Only torch.save writes attributes of tensors.
    const auto foreign = std::make_shared<Object>(ClassType::undefined(TypeKind::Class, QualifiedName(name)));
    return {foreign, [foreign](Args) { return IValue(foreign); }};
  }

  static IValue instantiate(const TypePtr& type, Args args) {
    if (type->is(TypeKind::Tuple)) return conformed(IValue::tuple({args.begin(), args.end()}), type, "a named tuple");
    const auto shape = std::static_pointer_cast<const ClassType>(type);
    check(!type->is(TypeKind::Interface), "{} is an interface, which has no objects", type->name());
    if (!type->is(TypeKind::Enum)) return std::make_shared<Object>(shape);
    for (size_t i = 0; i < shape->members().size(); ++i) {
      if (equal(shape->members()[i].value, constructor_argument(args, 0))) return EnumValue{shape, i};
    }
    fail("{} has no member with the value {}", type->name(), constructor_argument(args, 0));
  }

  void build(const IValue& state) {
    const IValue self = top().value;
    if (is_foreign(self)) return;
    if (self.is(IValue::Kind::Dict)) return;  // An OrderedDict's own attributes, such as a state dict's metadata.
    if (self.is_tensor() || self.is(IValue::Kind::String)) {
      set_numpy_state(guard_.unsealed(self), state.items());
      return;
    }
    Object& object = *guard_.unsealed(self).to_object();
    if (is_packed(self)) {
      restore_packed(object, state);
      return;
    }
    if (is_custom(self)) {
      restore_custom(object, state);
      return;
    }
    if (const Function* restore = object.type->find_method("__setstate__")) {
      check(restore->schema().arguments.size() == 2, "__setstate__ must take one argument");
      const std::array arguments{self, conformed(state, restore->schema().arguments[1].type, "the state")};
      context_.run(*restore, arguments);
      return;
    }
    for (size_t slot = 0; slot < object.slots.size(); ++slot) {
      const ClassType::Attribute& attribute = object.type->attributes()[slot];
      const IValue* value = state.to_dict().find(attribute.name);
      object.slots[slot] =
          conformed(value ? *value : IValue(), attribute.type, object.type->name() + "." + attribute.name);
    }
  }

  /// `("storage", dtype, key, device, count)`. Whatever the device, the record loads on the host. A module's tensors on
  /// `meta` have empty records, and stay without elements.
  IValue storage(Args id) {
    std::ranges::for_each(id, refuse_foreign);
    check(constructor_argument(id, 0).to_str() == "storage" && context_.record,
          "it has a reference that is not to a tensor record");

    const std::string& key = constructor_argument(id, 2).to_str();
    std::shared_ptr<Storage>& record = records_[key];
    if (!record) record = context_.record(key);
    if (const std::optional<Tensor> quantized = quantized_record(record, constructor_argument(id, 1).to_int()))
      return *quantized;
    const DType dtype = dtype_from_code(constructor_argument(id, 1).to_int());
    const Dims count{constructor_argument(id, 4).to_int()};
    if (context_.allows_empty_records && record->bytes() == 0) return Tensor::meta(dtype, count);
    if (record->bytes() == 0 && constructor_argument(id, 3).to_str() == "meta") {
      if (!context_.named_type) refuse_meta_tensor();
      return Tensor::fake(dtype, Geometry::contiguous(count), {DeviceType::Meta});
    }
    return Tensor(record, dtype, Geometry::contiguous({record->bytes() / size_of(dtype)}));
  }

  std::string_view rest_;
  const PickleContext& context_;
  PickleGuard guard_;
  std::vector<Item> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, Item> memo_;
  std::map<std::string, std::shared_ptr<Storage>> records_;
};

}  // namespace

IValue unpickle(std::string_view bytes, const PickleContext& context) {
  try {
    return Unpickler(bytes, context).run();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Model) throw;
    fail(ErrorKind::File, "invalid pickle: {}", error.what());
  }
}

}  // namespace relight
