#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/backends/cuda/simulator/device.h"

// cuDNN's forward convolutions, by its manual. The numbers are those of `cudnn.h`.
namespace simulator {
namespace {

using Ints = std::vector<int64_t>;

constexpr size_t needed_workspace = 1024;
constexpr int relu = 1;
constexpr int tensor_core_math = 1;

Real real_of(int type) {
  static const std::map<int, Real> types{{0, Real::Float}, {1, Real::Double}, {2, Real::Half}, {9, Real::BFloat16}};
  return types.at(type);
}

/// A tensor or a filter. Only channels-last ones without gaps are simulated.
struct Layout {
  int64_t pixels() const { return std::reduce(sizes.begin() + 2, sizes.end(), int64_t{1}, std::multiplies()); }

  std::vector<double> read(Address address) const {
    resolve(address, 0, 16);
    std::vector<double> elements(sizes[0] * sizes[1] * pixels());
    for (int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = load(type, address, i);
    return elements;
  }

  Real type = Real::Float;
  Ints sizes;
};

struct Convolution {
  Ints padding, stride, dilation;
  int64_t groups = 1;
};

struct Handle {
  void* stream = nullptr;
};

struct Call {
  /// The pixel of the input that a tap reads for a pixel of the result, or -1 in the padding.
  int64_t source_pixel(int64_t pixel, int64_t tap) const {
    int64_t source = 0;
    int64_t step = 1;
    for (size_t dim = input.sizes.size(); dim-- > 2;) {
      const int64_t position = (pixel % result.sizes[dim] * convolution.stride[dim - 2]) -
                               convolution.padding[dim - 2] + (tap % filter.sizes[dim] * convolution.dilation[dim - 2]);
      if (position < 0 || position >= input.sizes[dim]) return -1;
      source += position * step;
      step *= input.sizes[dim];
      pixel /= result.sizes[dim];
      tap /= filter.sizes[dim];
    }
    return source;
  }

  void check_sizes() const {
    Ints sizes{input.sizes[0], filter.sizes[0]};
    for (size_t dim = 0; dim < convolution.stride.size(); ++dim) {
      const int64_t reach = ((filter.sizes[dim + 2] - 1) * convolution.dilation[dim]) + 1;
      sizes.push_back(((input.sizes[dim + 2] + (2 * convolution.padding[dim]) - reach) / convolution.stride[dim]) + 1);
    }
    require(sizes == result.sizes && input.sizes[1] == filter.sizes[1] * convolution.groups, "the sizes do not fit");
  }

  std::vector<double> sums(Address x, Address w) const {
    const std::vector<double> image = input.read(x);
    const std::vector<double> weights = filter.read(w);
    const int64_t filters = filter.sizes[0];
    const int64_t depth = filter.sizes[1];
    const int64_t taps = filter.pixels();
    const int64_t pixels = result.pixels();
    std::vector<double> all(result.sizes[0] * pixels * filters);
    for (int64_t row = 0; row < result.sizes[0] * pixels; ++row) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t source = source_pixel(row % pixels, tap);
        const int64_t first = ((row / pixels * input.pixels()) + source) * input.sizes[1];
        for (int64_t k = 0; source >= 0 && k < filters; ++k) {
          const double* channels = &image[first + (k / (filters / convolution.groups) * depth)];
          all[(row * filters) + k] +=
              std::transform_reduce(channels, channels + depth, &weights[((k * taps) + tap) * depth], 0.0);
        }
      }
    }
    return all;
  }

  Layout input, filter, result;
  Convolution convolution;
};

struct Tail {
  double beta;
  Address residual;
  Address bias = 0;
  bool has_relu = false;
};

void convolve(const Handle& handle, const Call& call, double alpha, Address x, Address w, Address y, Tail tail,
              Address workspace, size_t workspace_bytes) {
  call.check_sizes();
  submit(handle.stream, [=] {
    use_workspace(workspace, workspace_bytes, needed_workspace);
    const Real type = call.result.type;
    const std::vector<double> sums = call.sums(x, w);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      double value = (alpha * sums[i]) + (tail.beta == 0 ? 0 : tail.beta * load(type, tail.residual, i));
      if (tail.bias != 0) value += load(type, tail.bias, i % call.result.sizes[1]);
      store(type, y, i, tail.has_relu && value < 0 ? 0 : value);
    }
  });
}

template <class T>
int create(T** descriptor) {
  *descriptor = new T();
  return 0;
}

template <class T>
int destroy(const T* descriptor) {
  delete descriptor;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

const char* cudnnGetErrorString(int /*status*/) { return "refused"; }

int cudnnCreate(Handle** handle) {
  return api(__func__, [&] { create(handle); });
}
int cudnnSetStream(Handle* handle, void* stream) {
  return api(__func__, [&] { handle->stream = stream; });
}

int cudnnCreateTensorDescriptor(Layout** tensor) { return create(tensor); }
int cudnnCreateFilterDescriptor(Layout** filter) { return create(filter); }
int cudnnCreateConvolutionDescriptor(Convolution** convolution) { return create(convolution); }
int cudnnCreateActivationDescriptor(int** activation) { return create(activation); }
int cudnnDestroyTensorDescriptor(const Layout* tensor) { return destroy(tensor); }
int cudnnDestroyFilterDescriptor(const Layout* filter) { return destroy(filter); }
int cudnnDestroyConvolutionDescriptor(const Convolution* convolution) { return destroy(convolution); }
int cudnnDestroyActivationDescriptor(const int* activation) { return destroy(activation); }

int cudnnSetTensorNdDescriptor(Layout* tensor, int type, int rank, const int* sizes, const int* strides) {
  return api(__func__, [&] {
    require(rank == 4 || rank == 5, "a convolution takes 4 or 5 dimensions");
    *tensor = {real_of(type), {sizes, sizes + rank}};
    int step = sizes[1];
    for (int dim = rank - 1; dim >= 2; step *= sizes[dim--]) require(strides[dim] == step, "this is not channels-last");
    require(strides[0] == step && strides[1] == 1, "this is not channels-last");
  });
}

int cudnnSetFilterNdDescriptor(Layout* filter, int type, int format, int rank, const int* sizes) {
  return api(__func__, [&] {
    require(format == 1, "this is not channels-last");
    *filter = {real_of(type), {sizes, sizes + rank}};
  });
}

int cudnnSetConvolutionNdDescriptor(Convolution* convolution, int rank, const int* padding, const int* stride,
                                    const int* dilation, int mode, int /*compute_type*/) {
  return api(__func__, [&] {
    require(mode == 1, "only cross-correlation is simulated");
    *convolution = {{padding, padding + rank}, {stride, stride + rank}, {dilation, dilation + rank}};
  });
}

int cudnnSetConvolutionGroupCount(Convolution* convolution, int groups) {
  return api(__func__, [&] { convolution->groups = groups; });
}

int cudnnSetConvolutionMathType(Convolution* /*convolution*/, int math) {
  return api(math == tensor_core_math ? "tensor_cores" : __func__, [] {});
}

int cudnnSetActivationDescriptor(int* activation, int mode, int propagates_nan, double /*ceiling*/) {
  return api(__func__, [&] {
    require(propagates_nan == 1, "only propagating NaN is simulated");
    *activation = mode;
  });
}

int cudnnGetConvolutionForwardWorkspaceSize(Handle* /*handle*/, const Layout* input, const Layout* filter,
                                            const Convolution* convolution, const Layout* result, int /*algorithm*/,
                                            size_t* bytes) {
  *bytes = needed_workspace;
  return api(__func__, [&] { Call{*input, *filter, *result, *convolution}.check_sizes(); });
}

int cudnnConvolutionForward(Handle* handle, const void* alpha, const Layout* input, Address x, const Layout* filter,
                            Address w, const Convolution* convolution, int /*algorithm*/, Address workspace,
                            size_t workspace_bytes, const void* beta, const Layout* result, Address y) {
  return api(__func__, [&] {
    convolve(*handle, {*input, *filter, *result, *convolution}, scale_factor(result->type, alpha), x, w, y,
             {scale_factor(result->type, beta), y}, workspace, workspace_bytes);
  });
}

int cudnnConvolutionBiasActivationForward(Handle* handle, const void* alpha, const Layout* input, Address x,
                                          const Layout* filter, Address w, const Convolution* convolution,
                                          int /*algorithm*/, Address workspace, size_t workspace_bytes,
                                          const void* beta, const Layout* residual, Address z, const Layout* channels,
                                          Address bias, const int* activation, const Layout* result, Address y) {
  return api(__func__, [&] {
    require(residual->sizes == result->sizes && channels->sizes[1] == result->sizes[1], "the sizes do not fit");
    convolve(*handle, {*input, *filter, *result, *convolution}, scale_factor(result->type, alpha), x, w, y,
             {scale_factor(result->type, beta), z, bias, *activation == relu}, workspace, workspace_bytes);
  });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
