#pragma once

#include <map>
#include <set>

#include "api/model.h"

namespace relight {

/// The attributes of one session. It shares their memory with its forks until one of them is about to write.
///
/// Only memory that it has allocated itself, and that nothing else views, can be shared: a caller could write any other
/// without asking. It takes no lock.
class SessionState {
 public:
  SessionState(const Model& model, const std::shared_ptr<Object>& self, Model::Copies copies = {}) {
    replace(model, self, std::move(copies));
  }

  /// Becomes a copy of `self` in new containers and handles. It copies the storages that are not frozen weights, and
  /// that `copies` has no others for.
  void replace(const Model& model, const std::shared_ptr<Object>& self, Model::Copies copies);
  SessionState fork(const Model& model);
  bool has_loans() const { return !loans_.empty(); }
  /// No tensor in it may be written, or reach a caller.
  const std::shared_ptr<Object>& shared() const { return self_; }
  /// It first copies what a fork still shares.
  const std::shared_ptr<Object>& writable(const Model& model);

 private:
  /// Each state that shares a storage holds its loan.
  struct Loan {};

  /// Maps each storage to itself.
  Model::Copies storages() const;

  std::shared_ptr<Object> self_;
  std::set<std::weak_ptr<Storage>, std::owner_less<>> allocated_;
  std::map<std::shared_ptr<Storage>, std::shared_ptr<Loan>> loans_;
};

}  // namespace relight
