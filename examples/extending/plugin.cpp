// A plug-in with three operators, one for each way in which a plan can treat them, and a class.
//
//     relight run model.pt -i x.npy --plugin liblab.so

#include <algorithm>

#include "runtime/extension.h"

using namespace relight;

namespace {

Tensor shift_shape(const Tensor& x, int64_t /*by*/) { return Tensor::meta(x.dtype(), x.sizes()); }

/// Moves the elements along the last dimension, around its end.
Tensor shift(const Tensor& x, int64_t by) {
  const Tensor input = contiguous(x);
  const Tensor result = Tensor::empty(x.dtype(), x.sizes());
  const int64_t length = x.size(-1);
  const int64_t width = size_of(x.dtype());
  for (int64_t start = 0; start < x.numel(); start += length) {
    const std::byte* row = input.bytes() + (start * width);
    const int64_t first = (length - (by % length)) % length;
    std::rotate_copy(row, row + (first * width), row + (length * width), result.bytes() + (start * width));
  }
  return result;
}

/// The positions of the local maxima of a vector.
Tensor peaks(const Tensor& x) {
  check(x.dim() == 1, "it needs a vector, not {}", x);
  const Tensor input = contiguous(cast(x, DType::Double));
  const double* values = input.data<double>();
  std::vector<int64_t> positions;
  for (int64_t i = 1; i + 1 < x.numel(); ++i) {
    if (values[i] > values[i - 1] && values[i] > values[i + 1]) positions.push_back(i);
  }
  return index_tensor(positions);
}

/// A sum in which each term fades as later ones are added.
struct RunningSum {
  Tensor add(const Tensor& x) { return total = (total * decay) + x; }

  Tensor total;
  double decay;
};

}  // namespace

RELIGHT_CLASS(RunningSum, "lab.RunningSum");

RELIGHT_LIBRARY(lab, library) {
  // A formula is fused with its neighbours, and compiled.
  library.pointwise("squareplus(Tensor x, float b=4.0) -> Tensor", Promotion::FloatOnly,
                    [](Expr x, double b) { return (x + sqrt(x * x + b)) / 2; });

  // A kernel with a shape rule is one step of a plan.
  library.def("shift(Tensor x, int by=1) -> Tensor");
  library.impl("shift", DispatchKey::Meta, shift_shape);

  // The size of this one's result depends on data, so one plan ends before it and the next begins after it.
  library.def("peaks(Tensor x) -> Tensor");

  // Models can construct this class, and hold its objects as attributes.
  Class<RunningSum>(library)
      .constructor<Tensor, double>()
      .method("add", &RunningSum::add)
      .field("decay", &RunningSum::decay)
      .pickle([](const RunningSum& self) { return std::tuple(self.total, self.decay); },
              [](const std::tuple<Tensor, double>& state) { return std::make_from_tuple<RunningSum>(state); });
}

RELIGHT_LIBRARY_IMPL(lab, CPU, library) {
  library.impl("shift", shift);
  library.impl("peaks", peaks);
}
