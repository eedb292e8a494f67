// Our declarations of NVIDIA's functions and constants, against NVIDIA's own headers where those are installed.

#include <gtest/gtest.h>

#include "backends/cuda/driver/cublas.h"
#include "backends/cuda/driver/cudnn.h"
#include "backends/cuda/driver/driver.h"
#include "tests/support/gpu.h"

#if __has_include(<cuda.h>) && __has_include(<cublasLt.h>) && __has_include(<cudnn.h>)
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

namespace relight::cuda {
namespace {

static_assert(Driver::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(Driver::capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(Driver::capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(Driver::release_threshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(Driver::portable_and_mapped == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(Driver::capture_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(Driver::blocking == CU_STREAM_DEFAULT && Driver::non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(Driver::without_timing == CU_EVENT_DISABLE_TIMING);
static_assert(Driver::supports_pools == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(Driver::not_initialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(sizeof(Driver::PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(Driver::PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
static_assert(Driver::PoolProperties().allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(Driver::PoolProperties().location_type == CU_MEM_LOCATION_TYPE_DEVICE);

static_assert(Cublas::real_32 == CUDA_R_32F && Cublas::real_64 == CUDA_R_64F);
static_assert(Cublas::real_16 == CUDA_R_16F && Cublas::real_bf16 == CUDA_R_16BF);
static_assert(Cublas::compute_32 == CUBLAS_COMPUTE_32F && Cublas::compute_64 == CUBLAS_COMPUTE_64F);
static_assert(Cublas::compute_tf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(Cublas::transposes_a == CUBLASLT_MATMUL_DESC_TRANSA &&
              Cublas::transposes_b == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(Cublas::epilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(Cublas::bias_pointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(Cublas::no_epilogue == CUBLASLT_EPILOGUE_DEFAULT && Cublas::with_bias == CUBLASLT_EPILOGUE_BIAS);
static_assert((Cublas::with_relu | Cublas::with_bias) == CUBLASLT_EPILOGUE_RELU_BIAS);
static_assert(Cublas::batch_count == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(Cublas::batch_stride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(Cublas::most_workspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(Cublas::alignment_of_a == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(Cublas::alignment_of_a + 3 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
static_assert(sizeof(Cublas::Heuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(Cublas::Heuristic, workspace_bytes) == offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));

static_assert(Cudnn::data_float == CUDNN_DATA_FLOAT && Cudnn::data_double == CUDNN_DATA_DOUBLE);
static_assert(Cudnn::data_half == CUDNN_DATA_HALF && Cudnn::data_bfloat16 == CUDNN_DATA_BFLOAT16);
static_assert(Cudnn::tensor_core_math == CUDNN_TENSOR_OP_MATH && Cudnn::fma_math == CUDNN_FMA_MATH);
static_assert(Cudnn::relu == CUDNN_ACTIVATION_RELU && Cudnn::identity == CUDNN_ACTIVATION_IDENTITY);
static_assert(Cudnn::propagates_nan == CUDNN_PROPAGATE_NAN && Cudnn::channels_last == CUDNN_TENSOR_NHWC);
static_assert(Cudnn::cross_correlation == CUDNN_CROSS_CORRELATION);
static_assert(Cudnn::implicit_precomputed_gemm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);

/// Whether both are passed in the same kind of register, with the same width.
template <class Ours, class Theirs>
constexpr bool is_passed_alike =  // NOLINTNEXTLINE(bugprone-sizeof-expression)
    sizeof(Ours) == sizeof(Theirs) && std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;

template <class... Ours, class Status, class... Theirs>
void expect_same(const NvidiaLibrary::Function<Ours...>& ours, Status (* /*theirs*/)(Theirs...), const char* symbol) {
  static_assert((is_passed_alike<Ours, Theirs> && ...));
  EXPECT_STREQ(ours.name(), symbol);
}

// The headers make most names stand for a versioned symbol.
#define SYMBOL_OF(function) #function
#define EXPECT_SAME(ours, theirs) expect_same(ours, static_cast<decltype(&(theirs))>(nullptr), SYMBOL_OF(theirs))

class GpuHeaders : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string problem = testing::gpu_problem(); !problem.empty())
      GTEST_SKIP() << "this needs a GPU: " << problem;
  }
};

TEST_F(GpuHeaders, DeclareTheDriverAsWeDo) {
  const Driver& ours = Driver::get();
  EXPECT_SAME(ours.initialize, cuInit);
  EXPECT_SAME(ours.version, cuDriverGetVersion);
  EXPECT_SAME(ours.error_string, cuGetErrorString);
  EXPECT_SAME(ours.device_count, cuDeviceGetCount);
  EXPECT_SAME(ours.device, cuDeviceGet);
  EXPECT_SAME(ours.device_attribute, cuDeviceGetAttribute);
  EXPECT_SAME(ours.total_memory, cuDeviceTotalMem);
  EXPECT_SAME(ours.retain_primary_context, cuDevicePrimaryCtxRetain);
  EXPECT_SAME(ours.push_context, cuCtxPushCurrent);
  EXPECT_SAME(ours.pop_context, cuCtxPopCurrent);
  EXPECT_SAME(ours.synchronize_context, cuCtxSynchronize);
  EXPECT_SAME(ours.create_pool, cuMemPoolCreate);
  EXPECT_SAME(ours.set_pool_attribute, cuMemPoolSetAttribute);
  EXPECT_SAME(ours.allocate_from_pool, cuMemAllocFromPoolAsync);
  EXPECT_SAME(ours.free_to_pool, cuMemFreeAsync);
  EXPECT_SAME(ours.allocate, cuMemAlloc);
  EXPECT_SAME(ours.free, cuMemFree);
  EXPECT_SAME(ours.allocate_on_host, cuMemHostAlloc);
  EXPECT_SAME(ours.address_on_device, cuMemHostGetDevicePointer);
  EXPECT_SAME(ours.upload, cuMemcpyHtoDAsync);
  EXPECT_SAME(ours.download, cuMemcpyDtoHAsync);
  EXPECT_SAME(ours.copy, cuMemcpyDtoDAsync);
  EXPECT_SAME(ours.load_module, cuModuleLoadData);
  EXPECT_SAME(ours.module_function, cuModuleGetFunction);
  EXPECT_SAME(ours.launch, cuLaunchKernel);
  EXPECT_SAME(ours.create_stream, cuStreamCreate);
  EXPECT_SAME(ours.synchronize_stream, cuStreamSynchronize);
  EXPECT_SAME(ours.wait_for_event, cuStreamWaitEvent);
  EXPECT_SAME(ours.create_event, cuEventCreate);
  EXPECT_SAME(ours.record_event, cuEventRecord);
  EXPECT_SAME(ours.synchronize_event, cuEventSynchronize);
  EXPECT_SAME(ours.destroy_event, cuEventDestroy);
  EXPECT_SAME(ours.capture_status, cuStreamIsCapturing);
  EXPECT_SAME(ours.create_graph, cuGraphCreate);
  EXPECT_SAME(ours.add_child, cuGraphAddChildGraphNode);
  EXPECT_SAME(ours.add_event_record, cuGraphAddEventRecordNode);
  EXPECT_SAME(ours.replace_child, cuGraphExecChildGraphNodeSetParams);
  EXPECT_SAME(ours.begin_capture, cuStreamBeginCapture);
  EXPECT_SAME(ours.end_capture, cuStreamEndCapture);
  EXPECT_SAME(ours.destroy_graph, cuGraphDestroy);
  EXPECT_SAME(ours.instantiate_graph, cuGraphInstantiateWithFlags);
  EXPECT_SAME(ours.launch_graph, cuGraphLaunch);
  EXPECT_SAME(ours.destroy_executable_graph, cuGraphExecDestroy);
}

TEST_F(GpuHeaders, DeclareCublasAsWeDo) {
  const Cublas& ours = Cublas::get();
  EXPECT_SAME(ours.create, cublasLtCreate);
  EXPECT_SAME(ours.create_product, cublasLtMatmulDescCreate);
  EXPECT_SAME(ours.set_product, cublasLtMatmulDescSetAttribute);
  EXPECT_SAME(ours.destroy_product, cublasLtMatmulDescDestroy);
  EXPECT_SAME(ours.create_layout, cublasLtMatrixLayoutCreate);
  EXPECT_SAME(ours.set_layout, cublasLtMatrixLayoutSetAttribute);
  EXPECT_SAME(ours.destroy_layout, cublasLtMatrixLayoutDestroy);
  EXPECT_SAME(ours.create_preference, cublasLtMatmulPreferenceCreate);
  EXPECT_SAME(ours.set_preference, cublasLtMatmulPreferenceSetAttribute);
  EXPECT_SAME(ours.destroy_preference, cublasLtMatmulPreferenceDestroy);
  EXPECT_SAME(ours.choose_algorithm, cublasLtMatmulAlgoGetHeuristic);
  EXPECT_SAME(ours.multiply, cublasLtMatmul);
}

TEST_F(GpuHeaders, DeclareCudnnAsWeDo) {
  const Cudnn& ours = Cudnn::get();
  EXPECT_SAME(ours.create, cudnnCreate);
  EXPECT_SAME(ours.set_stream, cudnnSetStream);
  EXPECT_SAME(ours.create_tensor, cudnnCreateTensorDescriptor);
  EXPECT_SAME(ours.set_tensor, cudnnSetTensorNdDescriptor);
  EXPECT_SAME(ours.destroy_tensor, cudnnDestroyTensorDescriptor);
  EXPECT_SAME(ours.create_filter, cudnnCreateFilterDescriptor);
  EXPECT_SAME(ours.set_filter, cudnnSetFilterNdDescriptor);
  EXPECT_SAME(ours.destroy_filter, cudnnDestroyFilterDescriptor);
  EXPECT_SAME(ours.create_convolution, cudnnCreateConvolutionDescriptor);
  EXPECT_SAME(ours.set_convolution, cudnnSetConvolutionNdDescriptor);
  EXPECT_SAME(ours.set_groups, cudnnSetConvolutionGroupCount);
  EXPECT_SAME(ours.set_math, cudnnSetConvolutionMathType);
  EXPECT_SAME(ours.destroy_convolution, cudnnDestroyConvolutionDescriptor);
  EXPECT_SAME(ours.create_activation, cudnnCreateActivationDescriptor);
  EXPECT_SAME(ours.set_activation, cudnnSetActivationDescriptor);
  EXPECT_SAME(ours.destroy_activation, cudnnDestroyActivationDescriptor);
  EXPECT_SAME(ours.workspace_bytes, cudnnGetConvolutionForwardWorkspaceSize);
  EXPECT_SAME(ours.convolve, cudnnConvolutionForward);
  EXPECT_SAME(ours.convolve_with_tail, cudnnConvolutionBiasActivationForward);
}

}  // namespace
}  // namespace relight::cuda

#else

TEST(GpuHeaders, AreInstalled) { GTEST_SKIP() << "this needs the headers of CUDA, cuBLAS and cuDNN"; }

#endif
