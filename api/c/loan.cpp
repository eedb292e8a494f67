#include "api/c/loan.h"

#include "frontend/files/file.h"

namespace relight::c {
namespace {

/// The storages through which one call sees the caller's memory.
class Loan {
 public:
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  /// If there was no memory for a copy, a later read fails rather than reach what the caller has freed.
  ~Loan() {
    for (const std::shared_ptr<Storage>& storage : storages_) {
      if (storage->is_borrowed()) *storage = *no_data;
    }
  }

  /// A tensor that is passed twice stays one tensor.
  void lend(Inputs& arguments) {
    std::vector<IValue> values = arguments.positional;
    for (const auto& [name, value] : arguments.keywords) values.push_back(value);
    const IValue lent = deep_copy(IValue::tuple(std::move(values)), [&](const Tensor& each) { return lend(each); });
    auto next = lent.items().begin();
    for (IValue& value : arguments.positional) value = *next++;
    for (auto& [name, value] : arguments.keywords) value = *next++;
  }

  /// The lent arguments must be gone, so that any other holder of a storage is a result or the model.
  void copy_what_was_kept() const {
    for (const std::shared_ptr<Storage>& storage : storages_) {
      if (storage.use_count() > 1) *storage = *copy_bytes(text_of(*storage));
    }
  }

 private:
  static inline const std::shared_ptr<const Storage> no_data = Storage::without_data(0);

  Tensor lend(const Tensor& tensor) {
    std::shared_ptr<Storage> storage = tensor.storage();
    if (storage->is_borrowed()) storage = storages_.emplace_back(std::make_shared<Storage>(*storage));
    Tensor lent(std::move(storage), tensor.dtype(), tensor.geometry());
    lent.set_requires_grad(tensor.requires_grad());
    return lent;
  }

  std::vector<std::shared_ptr<Storage>> storages_;
};

}  // namespace

IValue with_loan(Inputs arguments, const std::function<IValue(const Inputs&)>& call) {
  Loan loan;
  loan.lend(arguments);
  IValue result;
  std::exception_ptr failure;
  try {
    result = call(arguments);
  } catch (...) {  // The model may have kept an argument before it raised.
    failure = std::current_exception();
  }
  arguments = {};
  loan.copy_what_was_kept();
  if (failure) std::rethrow_exception(failure);
  return result;
}

}  // namespace relight::c
