#include "api/session_state.h"

namespace relight {

void SessionState::replace(const Model& model, const std::shared_ptr<Object>& self, Model::Copies copies) {
  const Model::Copies given = copies;
  self_ = model.copy_state(self, model.options().device, copies);
  std::erase_if(allocated_, [](const std::weak_ptr<Storage>& storage) { return storage.expired(); });
  for (const auto& [original, copy] : copies) {
    if (!given.contains(original)) allocated_.insert(copy);
  }
}

Model::Copies SessionState::storages() const {
  Model::Copies same;
  for_each_value(self_, [&](const IValue& value) {
    if (value.is_tensor()) same.emplace(value.to_tensor().storage(), value.to_tensor().storage());
  });
  return same;
}

SessionState SessionState::fork(const Model& model) {
  replace(model, self_, storages());  // A handle that a caller holds is then no longer one of ours.
  std::map<const Storage*, std::set<const void*>> handles;
  for_each_value(self_, [&](const IValue& value) {
    if (value.is_tensor()) handles[value.to_tensor().storage().get()].insert(value.identity());
  });
  for (const std::weak_ptr<Storage>& known : allocated_) {
    const int64_t holders = known.use_count();
    const std::shared_ptr<Storage> storage = known.lock();
    if (storage && holders == std::ssize(handles[storage.get()])) loans_.try_emplace(storage, std::make_shared<Loan>());
  }

  Model::Copies lent;
  for (const auto& [storage, loan] : loans_) lent.emplace(storage, storage);
  SessionState other(model, self_, std::move(lent));
  other.loans_ = loans_;
  return other;
}

const std::shared_ptr<Object>& SessionState::writable(const Model& model) {
  if (loans_.empty()) return self_;
  Model::Copies kept = storages();
  for (const auto& [storage, loan] : loans_) {
    // Letting go of this second reference orders our writes after the reads of those who have returned the loan.
    if (std::shared_ptr(loan).use_count() == 2) {
      allocated_.insert(storage);
    } else {
      kept.erase(storage);
    }
  }
  replace(model, self_, std::move(kept));
  loans_.clear();
  return self_;
}

}  // namespace relight
