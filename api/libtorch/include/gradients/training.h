#pragma once

#include "../core/base.h"

/// What is for building and training models. Each name is declared only so that its use fails with a message.
namespace torch {
inline namespace on_relight {

template <class... Parts>
struct ForTraining {
  static_assert(!std::is_same_v<ForTraining, ForTraining>,
                "Relight runs saved models and does not train: build and train the model with PyTorch");
};

namespace optim {
using Adagrad = ForTraining<>;
using AdagradOptions = ForTraining<>;
using LBFGS = ForTraining<>;
using LBFGSOptions = ForTraining<>;
using RMSprop = ForTraining<>;
using RMSpropOptions = ForTraining<>;
using StepLR = ForTraining<>;
}  // namespace optim

namespace nn {
using AnyModule = ForTraining<>;
using BatchNorm1d = ForTraining<>;
using BatchNorm2d = ForTraining<>;
using Conv1d = ForTraining<>;
using Conv2d = ForTraining<>;
using Conv3d = ForTraining<>;
using ConvTranspose2d = ForTraining<>;
using CrossEntropyLoss = ForTraining<>;
using Dropout = ForTraining<>;
using Embedding = ForTraining<>;
using GRU = ForTraining<>;
using LSTM = ForTraining<>;
using LayerNorm = ForTraining<>;
using Linear = ForTraining<>;
using MSELoss = ForTraining<>;
using MaxPool2d = ForTraining<>;
using Module = ForTraining<>;
using ModuleList = ForTraining<>;
using MultiheadAttention = ForTraining<>;
using ReLU = ForTraining<>;
using Sequential = ForTraining<>;
using Sigmoid = ForTraining<>;
using Softmax = ForTraining<>;
using Tanh = ForTraining<>;
template <class... Parts>
using Cloneable = ForTraining<Parts...>;
}  // namespace nn

namespace data {
using DataLoaderOptions = ForTraining<>;
template <class... Parts>
using Dataset = ForTraining<Parts...>;
template <class... Parts>
ForTraining<> make_data_loader(Parts&&... parts);
namespace datasets {
using MNIST = ForTraining<>;
template <class... Parts>
using Dataset = ForTraining<Parts...>;
}  // namespace datasets
}  // namespace data

}  // namespace on_relight
}  // namespace torch
