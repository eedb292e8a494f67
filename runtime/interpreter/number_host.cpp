#include "runtime/interpreter/number_host.h"

#include <bit>

namespace relight {
namespace {

using Kind = IValue::Kind;

struct Place {
  explicit Place(int64_t word) : id(static_cast<Register>(word >> 8)), dtype(static_cast<DType>(word & 0xFF)) {}

  IValue boxed(int64_t bits) const {
    if (dtype == DType::Double) return std::bit_cast<double>(bits);
    return dtype == DType::Long ? IValue(bits) : IValue(bits != 0);
  }

  int64_t bits_of(const IValue& value) const {
    if (dtype == DType::Double)
      return std::bit_cast<int64_t>(value.is(Kind::Float) ? value.to_double() : value.to_scalar().to_double());
    if (dtype == DType::Long) return value.is(Kind::Int) ? value.to_int() : value.to_scalar().to_int();
    return int64_t{value.to_bool()};
  }

  Register id;
  DType dtype;
};

}  // namespace

struct NumberHost::Services {
  struct Request {
    const IValue& value(int64_t id) const { return host.frame_.read(static_cast<Register>(id)); }
    void set(int64_t id, IValue value) const { host.frame_.write(static_cast<Register>(id), std::move(value)); }
    /// Returns null if the register holds no list.
    std::vector<IValue>* items(int64_t id) const {
      return value(id).is(Kind::List) ? &value(id).to_list().items : nullptr;
    }
    /// Returns null if there is no such item.
    IValue* item(int64_t id, int64_t index) const {
      std::vector<IValue>* const all = items(id);
      if (!all || index < -std::ssize(*all) || index >= std::ssize(*all)) return nullptr;
      return &(*all)[index < 0 ? index + std::ssize(*all) : index];
    }

    NumberHost& host;
    int64_t& answer;
    int64_t a, b, c;
  };

  /// `Serve` says whether it could, or else returns nothing and may throw.
  template <auto Serve>
  static int32_t guarded(void* host, int64_t* answer, int64_t a, int64_t b, int64_t c) {
    const Request request{*static_cast<NumberHost*>(host), *answer, a, b, c};
    try {
      if constexpr (std::is_void_v<decltype(Serve(request))>) {
        Serve(request);
        return 0;
      } else {
        return Serve(request) ? 0 : 1;
      }
    } catch (...) {
      request.host.error_ = std::current_exception();
      return 1;
    }
  }

  static void read(const Request& request) {
    const Place place(request.a);
    request.answer = place.bits_of(request.value(place.id));
  }

  static void enter(const Request& request) {
    request.answer = 0;
    if (!request.value(Place(request.a).id).is_none()) read(request);
  }

  static void write(const Request& request) {
    const Place place(request.a);
    request.set(place.id, place.boxed(request.b));
  }

  static void push(const Request& request) { request.host.set_aside_.push_back(request.value(request.a)); }

  static void pop(const Request& request) {
    request.set(request.a, std::move(request.host.set_aside_.back()));
    request.host.set_aside_.pop_back();
  }

  static void execute(const Request& request) {
    request.host.callbacks_.execute(*request.host.instructions_[request.a]);
  }

  static void spend(const Request& request) { request.host.callbacks_.spend(request.a); }

  static bool length(const Request& request) {
    const std::vector<IValue>* const items = request.items(request.a);
    if (items) request.answer = std::ssize(*items);
    return items != nullptr;
  }

  static bool number(const Request& request) {
    const Place place(request.a);
    const IValue* const item = request.item(place.id, request.b);
    if (item) request.answer = place.bits_of(*item);
    return item != nullptr;
  }

  static bool item(const Request& request) {
    const IValue* const found = request.item(request.a, request.b);
    if (found) request.set(request.c, *found);
    return found != nullptr;
  }

  static bool set_number(const Request& request) {
    const Place place(request.a);
    IValue* const item = request.item(place.id, request.b);
    if (item) *item = place.boxed(request.c);
    return item != nullptr;
  }

  static bool append(const Request& request) {
    const Place place(request.a);
    std::vector<IValue>* const items = request.items(place.id);
    if (items) items->push_back(place.boxed(request.b));
    return items != nullptr;
  }
};

std::vector<NumberCode::Service> NumberHost::services() {
  using S = Services;
  return {S::guarded<S::read>,   S::guarded<S::enter>,   S::guarded<S::write>,      S::guarded<S::push>,
          S::guarded<S::pop>,    S::guarded<S::execute>, S::guarded<S::spend>,      S::guarded<S::length>,
          S::guarded<S::number>, S::guarded<S::item>,    S::guarded<S::set_number>, S::guarded<S::append>};
}

void NumberHost::run(const NumberFunction& function) {
  if (!function(this)) std::rethrow_exception(error_);
}

}  // namespace relight
