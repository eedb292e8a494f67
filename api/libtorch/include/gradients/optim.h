#pragma once

#include <functional>
#include <map>

#include "../core/utilities.h"
#include "../tensors/tensor.h"

/// Optimizers for the tensors that a program has marked, such as positions or the input of a model. They refuse the
/// weights of a module, which get no gradient.
namespace torch {
inline namespace on_relight {
namespace optim {

class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;

  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  virtual double get_lr() const = 0;
  virtual void set_lr(double rate) = 0;
};

/// Derives those three from the field `lr` of `Derived`.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  double get_lr() const override { return static_cast<const Derived&>(*this).lr(); }
  void set_lr(double rate) override { static_cast<Derived&>(*this).lr(rate); }

 private:
  OptimizerCloneableOptions() = default;
  friend Derived;
};

struct SGDOptions : OptimizerCloneableOptions<SGDOptions> {
  SGDOptions(double lr) : lr_(lr) {}
  TORCH_ARG(double, lr);
  TORCH_ARG(double, momentum) = 0;
  TORCH_ARG(double, dampening) = 0;
  TORCH_ARG(double, weight_decay) = 0;
  TORCH_ARG(bool, nesterov) = false;
};

/// `IsDecoupled` says that the decay shrinks the tensor itself, and is no part of the gradient.
template <bool IsDecoupled>
struct AdamOptionsOf : OptimizerCloneableOptions<AdamOptionsOf<IsDecoupled>> {
  using betas_t = std::tuple<double, double>;
  AdamOptionsOf(double lr = 1e-3) : lr_(lr) {}
  TORCH_ARG(double, lr);
  TORCH_ARG(betas_t, betas) = { 0.9, 0.999 };
  TORCH_ARG(double, eps) = 1e-8;
  TORCH_ARG(double, weight_decay) = IsDecoupled ? 1e-2 : 0;
  TORCH_ARG(bool, amsgrad) = false;
};
using AdamOptions = AdamOptionsOf<false>;
using AdamWOptions = AdamOptionsOf<true>;

/// Some tensors, and the options that hold for them in place of the optimizer's.
class OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> tensors, std::unique_ptr<OptimizerOptions> options = nullptr)
      : tensors_(std::move(tensors)), options_(std::move(options)) {}
  OptimizerParamGroup(const OptimizerParamGroup& other)
      : OptimizerParamGroup(other.tensors_, other.has_options() ? other.options_->clone() : nullptr) {}

  const std::vector<Tensor>& params() const { return tensors_; }
  bool has_options() const { return options_ != nullptr; }
  OptimizerOptions& options() const;

 private:
  std::vector<Tensor> tensors_;
  std::unique_ptr<OptimizerOptions> options_;
};

class Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;

  Optimizer(const Optimizer&) = delete;
  Optimizer(Optimizer&&) = default;
  virtual ~Optimizer();

  /// Moves each tensor that has a gradient. If there is a `closure`, it runs first, and its result is returned.
  Tensor step(const LossClosure& closure = nullptr);
  /// Drops each gradient, or else fills it with zeros.
  void zero_grad(bool drops = true);
  void add_param_group(const OptimizerParamGroup& group);
  std::vector<OptimizerParamGroup>& param_groups() { return groups_; }
  OptimizerOptions& defaults() const { return *defaults_; }

  /// What an optimizer remembers of one tensor.
  struct Moments {
    int64_t steps = 0;  ///< It counts the present one.
    Tensor mean;
    Tensor square;
    Tensor greatest_square;
  };

 protected:
  Optimizer(const std::vector<OptimizerParamGroup>& groups, const OptimizerOptions& defaults);

 private:
  virtual void move(const Tensor& tensor, const OptimizerOptions& options, Moments& moments) const = 0;

  std::vector<OptimizerParamGroup> groups_;
  std::unique_ptr<OptimizerOptions> defaults_;
  std::map<const void*, Moments> moments_;  ///< The key is the identity of a tensor.
};

/// The optimizer that has these `Options`. The library defines the three below.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  explicit OptimizerWith(const std::vector<OptimizerParamGroup>& groups, const Options& defaults = {});
  explicit OptimizerWith(std::vector<Tensor> tensors, const Options& defaults = {})
      : OptimizerWith(std::vector<OptimizerParamGroup>(1, std::move(tensors)), defaults) {}

 private:
  void move(const Tensor& tensor, const OptimizerOptions& options, Moments& moments) const override;
};
using SGD = OptimizerWith<SGDOptions>;
using Adam = OptimizerWith<AdamOptions>;
using AdamW = OptimizerWith<AdamWOptions>;

}  // namespace optim
}  // namespace on_relight
}  // namespace torch
