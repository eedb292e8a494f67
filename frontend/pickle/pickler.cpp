#include "frontend/pickle/pickler.h"

#include <bit>
#include <deque>
#include <map>
#include <set>

#include "frontend/pickle/pickle_opcode.h"
#include "frontend/pickle/pickled_sparse.h"
#include "frontend/pickle/quantized_state.h"
#include "ir/graph/module.h"
#include "ir/support/limits.h"
#include "ir/values/custom_class.h"
#include "ir/values/packed_layer.h"
#include "ir/values/quantizer.h"
#include "ir/values/sparse.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using Opcode = PickleOpcode;

IValue as_tuple(const Dims& dims) { return IValue::tuple({dims.begin(), dims.end()}); }

class Pickler {
 public:
  explicit Pickler(const PickleOptions& options) : options_(options) {}

  Pickle run(const IValue& value) {
    constexpr uint8_t protocol = 2;
    emit(Opcode::Proto, protocol);
    push(value);
    emit(Opcode::Stop);
    return std::move(result_);
  }

 private:
  /// What can be pushed again: a value or a storage by its address, or a global by its name.
  using MemoKey = std::pair<const void*, std::string>;

  template <class... Parts>
  void emit(Parts... parts) {
    (result_.bytes.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  }

  /// Pushes what `write` does the first time, and the same object ever after.
  void once(const MemoKey& key, const std::function<void()>& write) {
    if (const auto known = memo_.find(key); known != memo_.end()) {
      emit(Opcode::LongBinGet, known->second);
      return;
    }
    if (!started_.insert(key).second) fail(ErrorKind::Unsupported, "an attribute contains itself");
    write();
    const auto index = static_cast<uint32_t>(memo_.size());
    memo_[key] = index;
    emit(Opcode::LongBinPut, index);
  }

  void push_global(const std::string& dotted) {
    once({nullptr, dotted}, [&] {
      const QualifiedName name(dotted);
      emit(Opcode::Global);
      result_.bytes += fmt::format("{}\n{}\n", name.prefix().str(), name.name());
    });
  }

  void push_call(const std::string& function, const std::function<void()>& push_arguments) {
    push_global(function);
    emit(Opcode::Mark);
    push_arguments();
    emit(Opcode::Tuple, Opcode::Reduce);
  }

  void push_all(const std::vector<IValue>& values) {
    for (const IValue& value : values) push(value);
  }

  void push(const IValue& value) {
    if (value.identity()) {
      once({value.identity(), ""}, [&] { push_new(value); });
    } else {
      push_new(value);
    }
  }

  void push_new(const IValue& value) {
    const Nested nested;
    switch (value.kind()) {
      case Kind::None: emit(Opcode::None); break;
      case Kind::Bool: emit(value.to_bool() ? Opcode::NewTrue : Opcode::NewFalse); break;
      case Kind::Int: push_int(value.to_int()); break;
      case Kind::Float: emit(Opcode::BinFloat, __builtin_bswap64(std::bit_cast<uint64_t>(value.to_double()))); break;
      case Kind::Complex: {
        const Complex number = value.to_scalar().to_complex();
        push_call("builtins.complex", [&] { push_all({number.real(), number.imag()}); });
        break;
      }
      case Kind::String:
        emit(Opcode::BinUnicode, static_cast<uint32_t>(value.to_str().size()));
        result_.bytes += value.to_str();
        break;
      case Kind::Device: push_call("torch.device", [&] { push(to_string(value.to_device())); }); break;
      case Kind::Tensor:
        is_sparse(value.to_tensor()) ? push_sparse(value.to_tensor()) : push_tensor(value.to_tensor());
        break;
      case Kind::Tuple:
        emit(Opcode::Mark);
        push_all(value.items());
        emit(Opcode::Tuple);
        break;
      case Kind::List:
      case Kind::Dict: push_call("torch.jit._pickle.restore_type_tag", [&] { push_tagged(value); }); break;
      case Kind::Object:
        is_packed(value) || is_custom(value) ? push_by_state(value) : push_object(*value.to_object());
        break;
      case Kind::Enum:
        push_global(options_.annotate(value.type()));
        push(value.to_enum().type->members()[value.to_enum().index].value);
        emit(Opcode::Reduce);
        break;
    }
  }

  void push_int(int64_t value) {
    if (const auto narrow = static_cast<int32_t>(value); narrow == value) {
      emit(Opcode::BinInt, narrow);
    } else {
      emit(Opcode::Long1, uint8_t{sizeof value}, value);
    }
  }

  void push_tagged(const IValue& container) {
    if (container.is(Kind::List)) {
      emit(Opcode::EmptyList, Opcode::Mark);
      push_all(container.items());
      emit(Opcode::Appends);
    } else {
      emit(Opcode::EmptyDict, Opcode::Mark);
      for (const auto& [key, item] : container.to_dict().entries()) push_all({key, item});
      emit(Opcode::SetItems);
    }
    push(options_.annotate(container.type()));
  }

  void push_object(const Object& object) {
    push_global(options_.annotate(object.type));
    emit(Opcode::EmptyTuple, Opcode::NewObj);
    if (std::optional<IValue> state = options_.state_of ? options_.state_of(object) : std::nullopt) {
      push(states_.emplace_back(std::move(*state)));
      emit(Opcode::Build);
      return;
    }
    emit(Opcode::EmptyDict, Opcode::Mark);
    for (size_t slot = 0; slot < object.slots.size(); ++slot) {
      const std::string& name = object.type->attributes()[slot].name;
      if (options_.keeps(*object.type, name)) push_all({name, object.slots[slot]});
    }
    emit(Opcode::SetItems, Opcode::Build);
  }

  void push_by_state(const IValue& object) {
    push_global(object.to_object()->type->name());
    emit(Opcode::EmptyTuple, Opcode::NewObj);
    push(states_.emplace_back(is_custom(object) ? custom_state(object) : packed_state(object)));
    emit(Opcode::Build);
  }

  void push_quantizer(const Tensor& tensor) {
    const auto [scheme, parameters] = quantizer_state(tensor);
    emit(Opcode::Mark);
    push_global(scheme);
    push_all(parameters);
    emit(Opcode::Tuple);
  }

  void push_sparse(const Tensor& tensor) {
    push_call(sparse_constructor, [&] {
      push_all({layout_code(tensor.parts()->kind), as_tuple(tensor.sizes()),
                options_.keeps_requires_grad && tensor.requires_grad()});
      for (const Tensor& part : tensor.parts()->tensors) push(part);
      push_no_hooks();
    });
  }

  void push_no_hooks() {
    push_global("collections.OrderedDict");
    emit(Opcode::EmptyTuple, Opcode::Reduce);
  }

  void push_tensor(const Tensor& tensor) {
    if (tensor.has_data() && !integers_of(tensor).is_plain())
      fail(ErrorKind::Unsupported, "the state holds {} as a lazy view or on another device, which cannot be saved",
           tensor);
    push_call(tensor.is_quantized() ? "torch._utils._rebuild_qtensor" : "torch._utils._rebuild_tensor_v2", [&] {
      push_storage(tensor);
      push_all({tensor.offset(), as_tuple(tensor.sizes()), as_tuple(tensor.strides())});
      if (tensor.is_quantized()) push_quantizer(tensor);
      push(options_.keeps_requires_grad && tensor.requires_grad());
      push_no_hooks();
    });
  }

  void push_storage(const Tensor& tensor) {
    const std::shared_ptr<Storage> storage = tensor.is_quantized() ? record_of(tensor) : tensor.storage();
    const DType dtype = tensor.dtype();
    const std::string kind =
        fmt::format("torch.{}Storage", tensor.is_quantized() ? info(quantizer_of(tensor).type).name : to_string(dtype));
    once({storage.get(), kind}, [&] {
      const auto [key, is_new] = keys_.try_emplace(storage.get(), result_.records.size());
      if (is_new) result_.records.push_back(storage->has_data() ? storage : Storage::allocate(0));
      emit(Opcode::Mark);
      push("storage");
      push_global(kind);
      push_all({std::to_string(key->second), tensor.device().type == DeviceType::Meta ? "meta" : "cpu",
                storage->bytes() / size_of(dtype)});
      emit(Opcode::Tuple, Opcode::BinPersId);
    });
  }

  const PickleOptions& options_;
  Pickle result_;
  std::map<MemoKey, uint32_t> memo_;
  std::set<MemoKey> started_;
  std::deque<IValue> states_;  ///< They are held so that their addresses stay unique.
  std::map<const Storage*, size_t> keys_;
};

}  // namespace

Pickle pickle(const IValue& value, const PickleOptions& options) { return Pickler(options).run(value); }

}  // namespace relight
