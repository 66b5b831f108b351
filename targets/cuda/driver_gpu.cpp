#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <optional>

#include "core/internal/fail.hpp"
#include "targets/cuda/driver.hpp"

#if CUDART_VERSION < 13000  // which gave the plain names to these forms
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#endif

namespace spool::detail::gpu::driver {
namespace {

void require(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or other code would take it for its own
  fail("cuda", "{} failed: {}", call, cudaGetErrorString(error));
}

void require(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuda", "{} failed: {}", call, cublasGetStatusString(status));
}

/// The one that was current when the stream was made.
std::optional<int> own_device;

/// Its default math mode keeps f32 products in f32: no TF32.
cublasHandle_t blas() {
  static cublasHandle_t handle = [] {
    cublasHandle_t made = nullptr;
    require(cublasCreate(&made), "cublasCreate");
    require(cublasSetStream(made, stream()), "cublasSetStream");
    return made;
  }();
  return handle;
}

using Nodes = std::vector<cudaGraphNode_t>;

/// Captures one task behind `nodes`, and gives the nodes with which it ends.
Nodes capture_behind(Nodes nodes, const Task& task) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  require(cudaStreamUpdateCaptureDependencies(stream(), nodes.data(), nullptr, nodes.size(),
                                              cudaStreamSetCaptureDependencies),
          "cudaStreamUpdateCaptureDependencies");
  task.start();
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* last = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  require(cudaStreamGetCaptureInfo(stream(), &status, nullptr, nullptr, &last, &edges, &count),
          "cudaStreamGetCaptureInfo");
  return {last, last + count};
}

std::shared_ptr<CUgraph_st> capture_graph(const std::vector<Task>& tasks) {
  blas();  // cannot be made during a capture
  require(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  cudaGraph_t graph = nullptr;
  try {
    std::vector<Nodes> ends;
    for (const Task& task : tasks) {
      Nodes before;
      for (const size_t earlier : task.after)
        before.insert(before.end(), ends[earlier].begin(), ends[earlier].end());
      ends.push_back(capture_behind(std::move(before), task));
    }
  } catch (...) {
    if (cudaStreamEndCapture(stream(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  require(cudaStreamEndCapture(stream(), &graph), "cudaStreamEndCapture");
  return {graph, cudaGraphDestroy};
}

}  // namespace

std::function<void()> enter() noexcept {
  // These fail only without a usable GPU, which the next call reports.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  int before = 0;
  const bool switches = own_device && cudaGetDevice(&before) == cudaSuccess && before != *own_device;
  if (switches) cudaSetDevice(*own_device);
  return [mode, before, switches]() mutable {
    if (switches) cudaSetDevice(before);
    cudaThreadExchangeStreamCaptureMode(&mode);
  };
}

std::string why_unavailable() {
  int device = 0, major = 0, minor = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess) error = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (error == cudaSuccess) error = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  if (error != cudaSuccess) return cudaGetErrorString(error);
  if (10 * major + minor >= least_architecture()) return {};
  return fmt::format("GPU {} is sm_{}{}, and this build needs sm_{} or later", device, major, minor,
                     least_architecture());
}

std::string device_name() {
  stream();
  cudaDeviceProp properties{};
  require(cudaGetDeviceProperties(&properties, own_device.value_or(0)), "cudaGetDeviceProperties");
  return properties.name;
}

CUstream_st* stream() {
  static cudaStream_t only = [] {
    if (const std::string reason = why_unavailable(); !reason.empty())
      fail("cuda", "found no GPU to use: {}", reason);
    require(cudaGetDevice(&own_device.emplace()), "cudaGetDevice");
    cudaStream_t made = nullptr;
    require(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    return made;
  }();
  return only;
}

void synchronize() { require(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"); }

// Unlike <<< >>>, this returns its own error, and not the last one of any code in the process.
void launch(const void* kernel, int64_t blocks, int threads, void** arguments) {
  const dim3 grid(static_cast<unsigned>(blocks)), block(static_cast<unsigned>(threads));
  require(cudaLaunchKernel(kernel, grid, block, arguments, 0, stream()), "a kernel's launch");
}

std::byte* allocate(int64_t bytes) {
  stream();
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, static_cast<size_t>(bytes));
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  require(error, "cudaMalloc");
  return static_cast<std::byte*>(memory);
}

// These fail only while the process ends, or after an error that every later call reports too.
void release(std::byte* memory) noexcept {
  cudaStreamSynchronize(stream());
  cudaFree(memory);
}

void upload(void* to, const void* from, int64_t bytes) {
  require(cudaMemcpyAsync(to, from, static_cast<size_t>(bytes), cudaMemcpyHostToDevice, stream()),
          "cudaMemcpyAsync");
  synchronize();  // Even pageable memory may be read later.
}

void download(void* to, const void* from, int64_t bytes) {
  require(cudaMemcpyAsync(to, from, static_cast<size_t>(bytes), cudaMemcpyDeviceToHost, stream()),
          "cudaMemcpyAsync");
  synchronize();
}

std::shared_ptr<volatile int32_t> make_signal() {
  stream();
  void* word = nullptr;
  // With unified addressing, which all 64-bit systems have, the device knows it by the same address.
  require(cudaHostAlloc(&word, sizeof(int32_t), cudaHostAllocMapped), "cudaHostAlloc");
  return {static_cast<int32_t*>(word), cudaFreeHost};
}

int32_t await(const volatile int32_t& signal) {
  constexpr int reads_per_query = 1 << 16;
  while (true) {
    for (int read = 0; read < reads_per_query; ++read) {
      if (const int32_t value = signal; value != 0) return value;
    }
    const cudaError_t state = cudaStreamQuery(stream());
    if (state == cudaErrorNotReady) continue;
    require(state, "cudaStreamQuery");
    if (signal == 0) fail("cuda", "the stream has ended without giving its signal");
  }
}

void multiply(const Gemm& gemm) {
  const float one = 1;
  const float zero = 0;
  const auto form = [](const Gemm::Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const Gemm::Factor &a = gemm.a, &b = gemm.b;
  // Products that run at the same time must not share a workspace.
  require(cublasSetWorkspace(blas(), gemm.workspace, static_cast<size_t>(gemm.workspace_bytes)),
          "cublasSetWorkspace");
  if (gemm.count == 1) {
    require(cublasSgemm_64(blas(), form(a), form(b), gemm.m, gemm.n, gemm.k, &one, a.data, a.leading, b.data,
                           b.leading, &zero, gemm.c, gemm.m),
            "cublasSgemm");
  } else {
    require(cublasSgemmStridedBatched_64(blas(), form(a), form(b), gemm.m, gemm.n, gemm.k, &one, a.data,
                                         a.leading, a.batch_stride, b.data, b.leading, b.batch_stride, &zero,
                                         gemm.c, gemm.m, gemm.m * gemm.n, gemm.count),
            "cublasSgemmStridedBatched");
  }
}

std::function<void()> capture(const std::vector<Task>& tasks) {
  cudaGraphExec_t made = nullptr;
  require(cudaGraphInstantiate(&made, capture_graph(tasks).get(), 0), "cudaGraphInstantiate");
  // A graph that is destroyed while it runs is freed when it has ended.
  const std::shared_ptr<CUgraphExec_st> graph(made, cudaGraphExecDestroy);
  return [graph] { require(cudaGraphLaunch(graph.get(), stream()), "cudaGraphLaunch"); };
}

}  // namespace spool::detail::gpu::driver
