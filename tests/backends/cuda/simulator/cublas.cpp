#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "tests/backends/cuda/simulator/libraries.h"

// cuBLASLt, by its manual. The numbers are those of `cublasLt.h`. Each product counts under the type of its operands:
// "f16 products", "bf16 products", "tf32 products", "f32 products", "f64 products" or "int8 products".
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

enum LayoutAttribute : uint8_t { ElementType = 0, Rows = 2, Columns, ColumnStride, BatchCount, BatchStride };
enum ProductAttribute : uint8_t { ComputeType = 0, ScaleType, TransposesA = 3, TransposesB, Epilogue = 7, BiasPointer };
enum PreferenceAttribute : uint8_t { MostWorkspace = 1, ReductionSchemes = 3, AlignmentOfA = 5 };
enum Arithmetic : uint8_t { Compute32 = 68, Compute64 = 70, ComputeInt32 = 72, ComputeTf32 = 77 };

constexpr int not_supported = 15;
constexpr int relu_bit = 2;
constexpr int bias_bit = 4;
constexpr int in_compute_type = 2;
constexpr size_t needed_workspace = 512;
/// The columns of the result are tiles along the second dimension of the grid.
constexpr int64_t most_columns = longest_batch * 32;

Number number_of(int64_t type) {
  static const std::map<int64_t, Number> types{{0, Number::Float}, {1, Number::Double}, {2, Number::Half},
                                               {3, Number::Int8},  {10, Number::Int32}, {14, Number::BFloat16}};
  return types.at(type);
}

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
  Matrices(const Descriptor& layout, bool is_transposed)
      : type(number_of(layout.get(ElementType))),
        rows(layout.get(is_transposed ? Columns : Rows)),
        columns(layout.get(is_transposed ? Rows : Columns)),
        stride(layout.get(ColumnStride)),
        batch(layout.get(BatchCount, 1)),
        batch_stride(layout.get(BatchStride)),
        is_transposed(is_transposed) {
    require(stride >= layout.get(Rows), "columns overlap");
  }

  int64_t index(int64_t row, int64_t column) const {
    return is_transposed ? column + (row * stride) : row + (column * stride);
  }

  Elements elements(Address address, int64_t matrix, size_t alignment) const {
    return {type, address + (matrix * batch_stride * width_of(type)), index(rows - 1, columns - 1) + 1, alignment};
  }

  /// The elements of one matrix, column by column.
  std::vector<double> columns_of(const Elements& matrix) const {
    std::vector<double> values;
    values.reserve(rows * columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) values.push_back(matrix[index(row, column)]);
    }
    return values;
  }

  Matrices transposed() const {
    Matrices other = *this;
    std::swap(other.rows, other.columns);
    other.is_transposed = !is_transposed;
    return other;
  }

  Number type;
  int64_t rows, columns, stride, batch, batch_stride;
  bool is_transposed;
};

/// What the heuristic was promised or allowed.
struct Algorithm {
  std::array<uint64_t, 4> alignments;
  uint64_t workspace_bytes;
  std::array<uint64_t, 3> unused;
};

struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes;
  std::array<int32_t, 6> unused;
};

/// `D = alpha * A * B + beta * C`.
struct Product {
  Product(const Descriptor& product, const std::array<const Descriptor*, 4>& layouts)
      : a(*layouts[0], product.get(TransposesA) != 0),
        b(*layouts[1], product.get(TransposesB) != 0),
        c(*layouts[2], false),
        d(*layouts[3], false),
        arithmetic(product.get(ComputeType)),
        scale_type(number_of(product.get(ScaleType))),
        has_bias((product.get(Epilogue) & bias_bit) != 0),
        has_relu((product.get(Epilogue) & relu_bit) != 0),
        bias(product.get(BiasPointer)) {
    require(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows, "the sizes do not fit");
    require(c.rows == d.rows && c.columns == d.columns && c.type == d.type, "C and D differ");
    require(a.batch == d.batch && b.batch == d.batch && c.batch == d.batch, "the batches differ");
  }

  /// The name under which it counts, or null if the manual's table lacks these types.
  const char* kind() const {
    using enum Number;
    static const std::map<std::tuple<int64_t, Number, Number, Number>, const char*> kinds{
        {{Compute32, Float, Half, Half}, "f16 products"},
        {{Compute32, Float, Half, Float}, "f16 products"},
        {{Compute32, Float, BFloat16, BFloat16}, "bf16 products"},
        {{Compute32, Float, BFloat16, Float}, "bf16 products"},
        {{Compute32, Float, Float, Float}, "f32 products"},
        {{ComputeTf32, Float, Float, Float}, "tf32 products"},
        {{Compute64, Double, Double, Double}, "f64 products"},
        {{ComputeInt32, Int32, Int8, Int32}, "int8 products"}};
    const auto found = kinds.find({arithmetic, scale_type, a.type, d.type});
    return found == kinds.end() || a.type != b.type ? nullptr : found->second;
  }

  bool suits_integer_kernels(const Algorithm& algorithm) const {
    const auto is_whole = [](int64_t number) { return number % 4 == 0; };
    return !has_bias && !has_relu && a.is_transposed && !b.is_transposed &&
           std::ranges::all_of(algorithm.alignments, is_whole) &&
           std::ranges::all_of(std::array{a.rows, a.columns, a.stride, b.stride, c.stride, d.stride}, is_whole);
  }

  bool is_supported(const Algorithm& algorithm) const {
    return kind() && (a.type != Number::Int8 || suits_integer_kernels(algorithm)) &&
           (a.type != Number::BFloat16 || setting("SIMULATED_CAPABILITY", 90) >= 80);
  }

  double factor(const void* address) const {
    if (scale_type == Number::Int32) return *static_cast<const int32_t*>(address);
    return scale_type == Number::Double ? *static_cast<const double*>(address) : *static_cast<const float*>(address);
  }

  void multiply(const std::array<Address, 4>& addresses, double alpha, double beta, const Algorithm& algorithm) const {
    const bool keeps_nan = setting("SIMULATED_NAN_IN_RELU", 0) != 0;
    const std::vector<double> biases =
        has_bias ? Elements(d.type, bias, d.rows, 16).all() : std::vector<double>(d.rows);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      const auto part = [&](const Matrices& matrices, size_t side) {
        return matrices.elements(addresses[side], matrix, algorithm.alignments[side]);
      };
      std::vector<double> rows = a.transposed().columns_of(part(a, 0));
      std::vector<double> columns = b.columns_of(part(b, 1));
      if (arithmetic == ComputeTf32) {
        round_to_tf32(rows);
        round_to_tf32(columns);
      }
      const std::vector<double> sums = dot_products(columns, rows, a.columns);
      const Elements added = part(c, 2);
      const Elements result = part(d, 3);
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) {
          const double value = (alpha * sums[(column * d.rows) + row]) + biases[row] +
                               (beta == 0 ? 0 : beta * added[c.index(row, column)]);
          result.set(d.index(row, column), has_relu ? relu(value, keeps_nan) : value);
        }
      }
    }
  }

  Matrices a, b, c, d;
  int64_t arithmetic;
  Number scale_type;
  bool has_bias, has_relu;
  Address bias;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

const char* cublasLtGetStatusString(int /*status*/) { return "refused"; }

int cublasLtCreate(const void** handle) {
  return api(__func__, [&] {
    refuse_during_capture();
    *handle = &needed_workspace;
  });
}

int cublasLtMatmulDescCreate(Descriptor** product, int compute_type, int scale_type) {
  *product = new Descriptor{{{ComputeType, compute_type}, {ScaleType, scale_type}}};
  return 0;
}

int cublasLtMatrixLayoutCreate(Descriptor** layout, int type, int64_t rows, int64_t columns, int64_t stride) {
  *layout = new Descriptor{{{ElementType, type}, {Rows, rows}, {Columns, columns}, {ColumnStride, stride}}};
  return 0;
}

int cublasLtMatmulPreferenceCreate(Descriptor** preference) {
  *preference = new Descriptor;
  return 0;
}

int cublasLtMatmulDescSetAttribute(Descriptor* product, int attribute, const void* value, size_t bytes) {
  return set(product, attribute, value, bytes, {BiasPointer});
}

int cublasLtMatrixLayoutSetAttribute(Descriptor* layout, int attribute, const void* value, size_t bytes) {
  return set(layout, attribute, value, bytes, {BatchStride});
}

int cublasLtMatmulPreferenceSetAttribute(Descriptor* preference, int attribute, const void* value, size_t bytes) {
  return set(preference, attribute, value, bytes, {MostWorkspace});
}

int cublasLtMatmulDescDestroy(Descriptor* product) { return destroy(product); }
int cublasLtMatrixLayoutDestroy(Descriptor* layout) { return destroy(layout); }
int cublasLtMatmulPreferenceDestroy(Descriptor* preference) { return destroy(preference); }

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, const Descriptor* descriptor, const Descriptor* a,
                                   const Descriptor* b, const Descriptor* c, const Descriptor* d,
                                   const Descriptor* preference, int wanted, Heuristic* results, int* found) {
  return api(__func__, [&] {
    require(wanted > 0, "no algorithm is wanted");
    const Product product(*descriptor, {a, b, c, d});
    Algorithm algorithm{.workspace_bytes = std::min<uint64_t>(needed_workspace, preference->get(MostWorkspace))};
    for (int side = 0; side < 4; ++side) algorithm.alignments[side] = preference->get(AlignmentOfA + side, 256);
    if (!product.is_supported(algorithm)) throw Refusal{not_supported};
    const bool is_narrow = width_of(product.d.type) < width_of(product.scale_type);
    require(!is_narrow || preference->get(ReductionSchemes) == in_compute_type, "partial sums may be rounded");
    results[0] = {algorithm, algorithm.workspace_bytes};
    *found = has_algorithms(product.has_bias) ? 1 : 0;
  });
}

int cublasLtMatmul(void* /*handle*/, const Descriptor* descriptor, const void* alpha, Address a,
                   const Descriptor* a_layout, Address b, const Descriptor* b_layout, const void* beta, Address c,
                   const Descriptor* c_layout, Address d, const Descriptor* d_layout, const Algorithm* algorithm,
                   Address workspace, size_t workspace_bytes, void* stream) {
  return api(__func__, [&] {
    const Product product(*descriptor, {a_layout, b_layout, c_layout, d_layout});
    // The heuristic does not check the limits of the grid.
    if (!product.is_supported(*algorithm) || product.d.batch > longest_batch || product.d.columns > most_columns)
      throw Refusal{not_supported};
    require(workspace_bytes >= algorithm->workspace_bytes, "the workspace is too small");
    ++counter(product.kind());
    submit(stream, [=, alpha = product.factor(alpha), beta = product.factor(beta), algorithm = *algorithm] {
      use_workspace(workspace, workspace_bytes);
      product.multiply({a, b, c, d}, alpha, beta, algorithm);
    });
  });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
