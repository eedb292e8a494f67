#pragma once

#include "base.h"

#define RELIGHT_FOR_TRAINING \
  RELIGHT_UNAVAILABLE("Relight runs saved models and does not train: build and train the model with PyTorch")

/// What is for building and training models. Each name is declared only so that its use fails with that message.
namespace torch {
inline namespace on_relight {

namespace optim {
class RELIGHT_FOR_TRAINING Adagrad;
class RELIGHT_FOR_TRAINING AdagradOptions;
class RELIGHT_FOR_TRAINING Adam;
class RELIGHT_FOR_TRAINING AdamOptions;
class RELIGHT_FOR_TRAINING AdamW;
class RELIGHT_FOR_TRAINING AdamWOptions;
class RELIGHT_FOR_TRAINING LBFGS;
class RELIGHT_FOR_TRAINING LBFGSOptions;
class RELIGHT_FOR_TRAINING Optimizer;
class RELIGHT_FOR_TRAINING RMSprop;
class RELIGHT_FOR_TRAINING RMSpropOptions;
class RELIGHT_FOR_TRAINING SGD;
class RELIGHT_FOR_TRAINING SGDOptions;
class RELIGHT_FOR_TRAINING StepLR;
}  // namespace optim

namespace nn {
class RELIGHT_FOR_TRAINING AnyModule;
class RELIGHT_FOR_TRAINING BatchNorm1d;
class RELIGHT_FOR_TRAINING BatchNorm2d;
class RELIGHT_FOR_TRAINING Conv1d;
class RELIGHT_FOR_TRAINING Conv2d;
class RELIGHT_FOR_TRAINING Conv3d;
class RELIGHT_FOR_TRAINING ConvTranspose2d;
class RELIGHT_FOR_TRAINING CrossEntropyLoss;
class RELIGHT_FOR_TRAINING Dropout;
class RELIGHT_FOR_TRAINING Embedding;
class RELIGHT_FOR_TRAINING GRU;
class RELIGHT_FOR_TRAINING LSTM;
class RELIGHT_FOR_TRAINING LayerNorm;
class RELIGHT_FOR_TRAINING Linear;
class RELIGHT_FOR_TRAINING MSELoss;
class RELIGHT_FOR_TRAINING MaxPool2d;
class RELIGHT_FOR_TRAINING Module;
class RELIGHT_FOR_TRAINING ModuleList;
class RELIGHT_FOR_TRAINING MultiheadAttention;
class RELIGHT_FOR_TRAINING ReLU;
class RELIGHT_FOR_TRAINING Sequential;
class RELIGHT_FOR_TRAINING Sigmoid;
class RELIGHT_FOR_TRAINING Softmax;
class RELIGHT_FOR_TRAINING Tanh;
template <class Derived>
class RELIGHT_FOR_TRAINING Cloneable;
}  // namespace nn

namespace autograd {
class RELIGHT_FOR_TRAINING AutogradContext;
template <class Derived>
class RELIGHT_FOR_TRAINING Function;
}  // namespace autograd

namespace data {
class RELIGHT_FOR_TRAINING DataLoaderOptions;
template <class... Parts>
class RELIGHT_FOR_TRAINING Dataset;
template <class... Parts>
void make_data_loader(Parts&&... parts) RELIGHT_FOR_TRAINING;
namespace datasets {
class RELIGHT_FOR_TRAINING MNIST;
template <class... Parts>
class RELIGHT_FOR_TRAINING Dataset;
}  // namespace datasets
}  // namespace data

}  // namespace on_relight
}  // namespace torch

#undef RELIGHT_FOR_TRAINING
