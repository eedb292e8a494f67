#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "api/libtorch/include/script/module.h"
#include "api/session.h"

namespace relight::libtorch {

class CompiledReplays;

/// The model behind a `torch::jit::Module`, its copies and its submodules. Any thread may use it.
///
/// libtorch lets a program change what Relight has fixed by then: the weights and the number of threads. An instance
/// notes such changes, and makes a new model of them before the next call.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  explicit Instance(std::shared_ptr<Session> session);

  /// The options for a model that is loaded now.
  static Options options();

  /// For calls, and for all else that must see every change.
  std::shared_ptr<Session> session();
  /// For questions about types and methods.
  std::shared_ptr<const Session> structure() const;

  /// Puts the call on this thread's tape if gradients could flow through it.
  IValue call(const MemberPath& method, const Inputs& inputs);
  /// What these two give lives as long as the instance.
  const torch::jit::Function& function(const MemberPath& method);
  std::shared_ptr<torch::jit::Graph> graph(const MemberPath& method);

  /// As `Session::attribute_view`, but the copy of a frozen weight is *lent*: a write to it counts.
  IValue attribute(const MemberPath& path);
  void set_attribute(const MemberPath& path, const IValue& value);
  /// Gives the root, which must have no code, one more attribute. It takes `value` as it is.
  void add_attribute(const ClassType::Attribute& attribute, const IValue& value);
  /// Converts the parameters and buffers of the submodule at `path`.
  void convert(const MemberPath& path, DType dtype);

  /// Must come before a write to `tensor`. Throws if that could not reach the model from which the tensor came.
  static void announce_write(const Tensor& tensor);
  /// Says that the program has the address of `tensor`, and so may write to it until the next call.
  static void announce_address(const Tensor& tensor);
  static bool is_lent(const Tensor& tensor);

 private:
  struct Lender;
  struct Loan {
    std::weak_ptr<Storage> storage;
    DType dtype;
    Geometry geometry;
    std::shared_ptr<Storage> written;  ///< It is the same storage while that may differ from the model's.
  };

  // These need the lock.
  Tensor lend(const MemberPath& path, const Tensor& copy);
  void catch_up();
  /// Replaces the session by one over `module`, which is a snapshot of it.
  void rebuild(Module module);

  mutable std::mutex mutex_;
  std::shared_ptr<Session> session_;
  int threads_;
  std::map<MemberPath, Loan> loans_;
  bool has_written_loans_ = false;
  std::map<MemberPath, torch::jit::Function> functions_;
  std::map<MemberPath, std::shared_ptr<torch::jit::Graph>> graphs_;
  std::shared_ptr<CompiledReplays> replays_;
};

}  // namespace relight::libtorch
