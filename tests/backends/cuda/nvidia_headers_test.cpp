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
static_assert(Cublas::integer_8 == CUDA_R_8I && Cublas::integer_32 == CUDA_R_32I);
static_assert(Cublas::not_supported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(Cublas::architecture_mismatch == CUBLAS_STATUS_ARCH_MISMATCH);
static_assert(Cublas::reduction_schemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(Cublas::in_compute_type == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(Cublas::compute_integer_32 == CUBLAS_COMPUTE_32I);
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
static_assert(Cudnn::not_supported == CUDNN_STATUS_NOT_SUPPORTED);
static_assert(Cudnn::is_refusal(CUDNN_STATUS_NOT_SUPPORTED_SHAPE) && !Cudnn::is_refusal(CUDNN_STATUS_BAD_PARAM));
static_assert(Cudnn::cross_correlation == CUDNN_CROSS_CORRELATION);
static_assert(Cudnn::add == CUDNN_POINTWISE_ADD && Cudnn::relu == CUDNN_POINTWISE_RELU_FWD);
static_assert(Cudnn::fastest_first == CUDNN_HEUR_MODE_A && Cudnn::most_general == CUDNN_HEUR_MODE_FALLBACK);

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return sizeof(Ours) == sizeof(Theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

// cuDNN 9 deprecates a few of these, but its earlier releases need them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static_assert(same(Cudnn::propagates_nan, CUDNN_PROPAGATE_NAN));
static_assert(same(Cudnn::Kind::Pointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Engine, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Configuration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Heuristic, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
static_assert(same(Cudnn::Kind::ConvolutionStep, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR));
static_assert(same(Cudnn::Kind::PointwiseStep, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Arguments, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
static_assert(same(Cudnn::Kind::Tensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
static_assert(same(Cudnn::Type::Library, CUDNN_TYPE_HANDLE));
static_assert(same(Cudnn::Type::ElementType, CUDNN_TYPE_DATA_TYPE));
static_assert(same(Cudnn::Type::Bool, CUDNN_TYPE_BOOLEAN));
static_assert(same(Cudnn::Type::Integer, CUDNN_TYPE_INT64));
static_assert(same(Cudnn::Type::Float, CUDNN_TYPE_FLOAT));
static_assert(same(Cudnn::Type::Double, CUDNN_TYPE_DOUBLE));
static_assert(same(Cudnn::Type::Pointer, CUDNN_TYPE_VOID_PTR));
static_assert(same(Cudnn::Type::ConvolutionMode, CUDNN_TYPE_CONVOLUTION_MODE));
static_assert(same(Cudnn::Type::HeuristicMode, CUDNN_TYPE_HEUR_MODE));
static_assert(same(Cudnn::Type::NanMode, CUDNN_TYPE_NAN_PROPOGATION));
static_assert(same(Cudnn::Type::Note, CUDNN_TYPE_NUMERICAL_NOTE));
static_assert(same(Cudnn::Type::PointwiseMode, CUDNN_TYPE_POINTWISE_MODE));
static_assert(same(Cudnn::Type::Descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR));
static_assert(same(Cudnn::Attribute::PointwiseMode, CUDNN_ATTR_POINTWISE_MODE));
static_assert(same(Cudnn::Attribute::PointwiseComputeType, CUDNN_ATTR_POINTWISE_MATH_PREC));
static_assert(same(Cudnn::Attribute::PointwiseNanMode, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION));
static_assert(same(Cudnn::Attribute::ConvolutionComputeType, CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
static_assert(same(Cudnn::Attribute::ConvolutionMode, CUDNN_ATTR_CONVOLUTION_CONV_MODE));
static_assert(same(Cudnn::Attribute::ConvolutionDilation, CUDNN_ATTR_CONVOLUTION_DILATIONS));
static_assert(same(Cudnn::Attribute::ConvolutionStride, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES));
static_assert(same(Cudnn::Attribute::ConvolutionPadAfter, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS));
static_assert(same(Cudnn::Attribute::ConvolutionPadBefore, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS));
static_assert(same(Cudnn::Attribute::ConvolutionRank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
static_assert(same(Cudnn::Attribute::HeuristicMode, CUDNN_ATTR_ENGINEHEUR_MODE));
static_assert(same(Cudnn::Attribute::HeuristicGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
static_assert(same(Cudnn::Attribute::HeuristicResults, CUDNN_ATTR_ENGINEHEUR_RESULTS));
static_assert(same(Cudnn::Attribute::ConfigurationEngine, CUDNN_ATTR_ENGINECFG_ENGINE));
static_assert(same(Cudnn::Attribute::PlanLibrary, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
static_assert(same(Cudnn::Attribute::PlanConfiguration, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
static_assert(same(Cudnn::Attribute::PlanWorkspaceBytes, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
static_assert(same(Cudnn::Attribute::ConvolutionStepAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA));
static_assert(same(Cudnn::Attribute::ConvolutionStepBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA));
static_assert(same(Cudnn::Attribute::ConvolutionStepSettings, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC));
static_assert(same(Cudnn::Attribute::ConvolutionStepWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
static_assert(same(Cudnn::Attribute::ConvolutionStepInput, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
static_assert(same(Cudnn::Attribute::ConvolutionStepResult, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y));
static_assert(same(Cudnn::Attribute::PointwiseStepSettings, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR));
static_assert(same(Cudnn::Attribute::PointwiseStepInput, CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
static_assert(same(Cudnn::Attribute::PointwiseStepOther, CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
static_assert(same(Cudnn::Attribute::PointwiseStepResult, CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
static_assert(same(Cudnn::Attribute::GraphLibrary, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
static_assert(same(Cudnn::Attribute::GraphSteps, CUDNN_ATTR_OPERATIONGRAPH_OPS));
static_assert(same(Cudnn::Attribute::TensorAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
static_assert(same(Cudnn::Attribute::TensorElementType, CUDNN_ATTR_TENSOR_DATA_TYPE));
static_assert(same(Cudnn::Attribute::TensorSizes, CUDNN_ATTR_TENSOR_DIMENSIONS));
static_assert(same(Cudnn::Attribute::TensorStrides, CUDNN_ATTR_TENSOR_STRIDES));
static_assert(same(Cudnn::Attribute::TensorId, CUDNN_ATTR_TENSOR_UNIQUE_ID));
static_assert(same(Cudnn::Attribute::TensorIsVirtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
static_assert(same(Cudnn::Attribute::ArgumentsIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS));
static_assert(same(Cudnn::Attribute::ArgumentsAddresses, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS));
static_assert(same(Cudnn::Attribute::ArgumentsWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
static_assert(same(Cudnn::Attribute::EngineNotes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE));
static_assert(same(Cudnn::Note::TensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
static_assert(same(Cudnn::Note::NarrowsOperands, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
static_assert(same(Cudnn::Note::NarrowsSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
static_assert(same(Cudnn::Note::Fourier, CUDNN_NUMERICAL_NOTE_FFT));
static_assert(same(Cudnn::Note::Nondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
static_assert(same(Cudnn::Note::Winograd, CUDNN_NUMERICAL_NOTE_WINOGRAD));
#pragma GCC diagnostic pop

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
  EXPECT_SAME(ours.fill, cuMemsetD8Async);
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
  EXPECT_SAME(ours.create_descriptor, cudnnBackendCreateDescriptor);
  EXPECT_SAME(ours.destroy_descriptor, cudnnBackendDestroyDescriptor);
  EXPECT_SAME(ours.set, cudnnBackendSetAttribute);
  EXPECT_SAME(ours.read, cudnnBackendGetAttribute);
  EXPECT_SAME(ours.finalize, cudnnBackendFinalize);
  EXPECT_SAME(ours.execute, cudnnBackendExecute);
}

}  // namespace
}  // namespace relight::cuda

#else

TEST(GpuHeaders, AreInstalled) { GTEST_SKIP() << "this needs the headers of CUDA, cuBLAS and cuDNN"; }

#endif
