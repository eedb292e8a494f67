#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "tests/backends/cuda/simulator/device.h"

// cuBLASLt, by its manual. The numbers are those of `cublasLt.h`.
namespace simulator {
namespace {

/// Any descriptor: its attributes by number.
struct Descriptor {
  int64_t get(int attribute, int64_t otherwise = 0) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? otherwise : found->second;
  }

  std::map<int, int64_t> attributes;
};

enum Attribute : uint8_t {
  ElementType = 0,
  Rows = 2,
  Columns = 3,
  ColumnStride = 4,
  BatchCount = 5,
  BatchStride = 6,  // Of a layout.
  ComputeType = 0,
  TransposesA = 3,
  TransposesB = 4,
  Epilogue = 7,
  BiasPointer = 8,   // Of a product.
  AlignmentOfA = 5,  // Of a preference.
};

constexpr int relu_bit = 2;
constexpr int bias_bit = 4;
constexpr int compute_tf32 = 77;
constexpr size_t needed_workspace = 512;

/// `wide` are the attributes of 8 bytes. All others have 4.
int set(Descriptor* descriptor, int attribute, const void* value, size_t bytes, std::initializer_list<int> wide) {
  const auto body = [&] {
    require(bytes == (std::ranges::count(wide, attribute) > 0 ? 8 : 4), "attribute {} has another size", attribute);
    std::memcpy(&(descriptor->attributes[attribute] = 0), value, bytes);
  };
  return api("cublasLtSetAttribute", body, false);
}

int destroy(const Descriptor* descriptor) {
  delete descriptor;
  return 0;
}

/// A batch of matrices that are stored by columns.
struct Matrices {
  Real type() const {
    static const std::map<int64_t, Real> types{
        {0, Real::Float}, {1, Real::Double}, {2, Real::Half}, {14, Real::BFloat16}};
    return types.at(layout.get(ElementType));
  }
  int64_t rows() const { return layout.get(is_transposed ? Columns : Rows); }
  int64_t columns() const { return layout.get(is_transposed ? Rows : Columns); }

  /// Calls `visit` with the index in memory of each element of one matrix, column by column.
  template <class Visit>
  void walk(int64_t batch, size_t alignment, Visit visit) const {
    const int64_t first = batch * layout.get(BatchStride);
    const int64_t stride = layout.get(ColumnStride);
    require(stride >= layout.get(Rows), "columns overlap");
    resolve(address + (first * width_of(type())), 0, alignment);
    for (int64_t column = 0, height = rows(), width = columns(); column < width; ++column) {
      for (int64_t row = 0; row < height; ++row)
        visit(first + (is_transposed ? column + (row * stride) : row + (column * stride)));
    }
  }

  std::vector<double> read(int64_t batch, size_t alignment) const {
    std::vector<double> elements;
    walk(batch, alignment, [&, real = type()](int64_t index) { elements.push_back(load(real, address, index)); });
    return elements;
  }

  Address address;
  Descriptor layout;
  bool is_transposed = false;
};

/// The algorithm is just the alignments that were promised.
using Algorithm = std::array<uint64_t, 8>;

void multiply(const Descriptor& product, double alpha, double beta, const std::array<Matrices, 4>& matrices,
              const Algorithm& alignments) {
  const auto& [a, b, c, d] = matrices;
  require(a.rows() == d.rows() && b.columns() == d.columns() && a.columns() == b.rows(), "the sizes do not fit");
  const int64_t epilogue = product.get(Epilogue, 1);
  const int64_t rows = d.rows();
  const int64_t depth = a.columns();
  for (int64_t batch = 0; batch < d.layout.get(BatchCount, 1); ++batch) {
    const std::vector<double> left = a.read(batch, alignments[0]);
    const std::vector<double> right = b.read(batch, alignments[1]);
    std::vector<double> sums = beta == 0 ? std::vector<double>(rows * d.columns()) : c.read(batch, alignments[2]);
    for (double& sum : sums) sum *= beta;
    for (int64_t k = 0; k < std::ssize(right); ++k) {
      const double factor = alpha * right[k];
      for (int64_t row = 0; row < rows; ++row)
        sums[(k / depth * rows) + row] += left[(k % depth * rows) + row] * factor;
    }
    int64_t next = 0;
    d.walk(batch, alignments[3], [&, type = d.type(), bias = product.get(BiasPointer)](int64_t index) {
      const double sum = sums[next] + ((epilogue & bias_bit) != 0 ? load(type, bias, next % rows) : 0);
      store(type, d.address, index, (epilogue & relu_bit) != 0 ? std::fmax(sum, 0.0) : sum);
      ++next;
    });
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

const char* cublasLtGetStatusString(int /*status*/) { return "refused"; }

int cublasLtCreate(const void** handle) {
  return api(__func__, [&] { *handle = &needed_workspace; });
}

int cublasLtMatmulDescCreate(Descriptor** product, int compute_type, int /*scale_type*/) {
  return api(compute_type == compute_tf32 ? "tf32" : __func__,
             [&] { *product = new Descriptor{{{ComputeType, compute_type}}}; });
}

int cublasLtMatrixLayoutCreate(Descriptor** layout, int type, int64_t rows, int64_t columns, int64_t stride) {
  *layout = new Descriptor{{{ElementType, type}, {Rows, rows}, {Columns, columns}, {ColumnStride, stride}}};
  return 0;
}

int cublasLtMatmulPreferenceCreate(Descriptor** preference) {
  return api(__func__, [&] { *preference = new Descriptor; });
}

int cublasLtMatmulDescSetAttribute(Descriptor* product, int attribute, const void* value, size_t bytes) {
  return set(product, attribute, value, bytes, {BiasPointer});
}

int cublasLtMatrixLayoutSetAttribute(Descriptor* layout, int attribute, const void* value, size_t bytes) {
  return set(layout, attribute, value, bytes, {BatchStride});
}

int cublasLtMatmulPreferenceSetAttribute(Descriptor* preference, int attribute, const void* value, size_t bytes) {
  return set(preference, attribute, value, bytes, {1});
}

int cublasLtMatmulDescDestroy(Descriptor* product) { return destroy(product); }
int cublasLtMatrixLayoutDestroy(Descriptor* layout) { return destroy(layout); }
int cublasLtMatmulPreferenceDestroy(Descriptor* preference) { return destroy(preference); }

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*product*/, void* /*a*/, void* /*b*/, void* /*c*/,
                                   void* /*d*/, const Descriptor* preference, int /*wanted*/, uint64_t* result,
                                   int* found) {
  return api(__func__, [&] {
    for (int matrix = 0; matrix < 4; ++matrix) result[matrix] = preference->get(AlignmentOfA + matrix, 256);
    result[std::tuple_size_v<Algorithm>] = needed_workspace;
    *found = 1;
  });
}

int cublasLtMatmul(void* /*handle*/, const Descriptor* product, const void* alpha, Address a,
                   const Descriptor* a_layout, Address b, const Descriptor* b_layout, const void* beta, Address c,
                   const Descriptor* c_layout, Address d, const Descriptor* d_layout, const Algorithm* algorithm,
                   Address workspace, size_t workspace_bytes, void* stream) {
  return api(__func__, [&] {
    const std::array matrices{Matrices{a, *a_layout, product->get(TransposesA) != 0},
                              Matrices{b, *b_layout, product->get(TransposesB) != 0}, Matrices{c, *c_layout},
                              Matrices{d, *d_layout}};
    const Real type = matrices[3].type();
    submit(stream, [=, product = *product, alpha = scale_factor(type, alpha), beta = scale_factor(type, beta),
                    alignments = *algorithm] {
      use_workspace(workspace, workspace_bytes, needed_workspace);
      multiply(product, alpha, beta, matrices, alignments);
    });
  });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
