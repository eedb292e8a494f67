#include "backends/cuda/driver/gpu.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cuda/driver/arenas.h"
#include "backends/cuda/driver/memory.h"

namespace relight::cuda {
namespace {

/// The driver compiles PTX for any later GPU, so these serve all from Turing on.
constexpr std::array architectures{90, 80, 75};
/// A caller's stream gets a queue of its own, with its own graphs and arenas, unless this many are idle.
constexpr size_t most_idle_queues = 16;

Machine machine_of(const Driver& driver, int handle, Device device) {
  int major = 0;
  int minor = 0;
  driver.device_attribute(&major, Driver::capability_major, handle);
  driver.device_attribute(&minor, Driver::capability_minor, handle);
  for (const int architecture : architectures) {
    if (architecture <= (10 * major) + minor) return Machine::gpu(fmt::format("sm_{}", architecture));
  }
  fail(ErrorKind::Unsupported, "{} is too old: it has compute capability {}.{}, and Relight needs 7.5", device, major,
       minor);
}

}  // namespace

Gpu& Gpu::get(Device device) {
  NvidiaLibrary::refuse_if_forked();
  static std::mutex mutex;
  static auto* const gpus = new std::map<int, std::unique_ptr<Gpu>>;  // Never freed: tensors may need them to the end.
  device.index = std::max<int8_t>(device.index, 0);
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Gpu>& gpu = (*gpus)[device.index];
  if (!gpu) gpu.reset(new Gpu(device));
  return *gpu;
}

Gpu::Gpu(Device device) : device_(device) {
  int count = 0;
  driver_.device_count(&count);
  if (device.index >= count) fail(ErrorKind::Unsupported, "there is no {}: the driver finds {} GPUs", device, count);
  int handle = 0;
  driver_.device(&handle, device.index);
  machine_ = machine_of(driver_, handle, device);
  driver_.retain_primary_context(&context_, handle);

  const Scope scope(*this);
  driver_.create_stream(&recording_stream_, Driver::non_blocking);
  memory_ = std::make_unique<Memory>(*this, handle);
  arenas_ = std::make_unique<Arenas>(memory_->kept_bytes());
}

Gpu::~Gpu() = default;

Gpu::Scope::~Scope() {
  Handle popped = nullptr;
  if (is_current_) gpu_.driver_.pop_context.status(&popped);
}

Queue& Gpu::take_queue(std::optional<Handle> stream) {
  std::unique_lock lock(queue_mutex_);
  const auto match = std::find_if(idle_queues_.rbegin(), idle_queues_.rend(),
                                  [&](const Queue* queue) { return queue->runs_on(stream); });
  if (match == idle_queues_.rend() && idle_queues_.size() < most_idle_queues) {
    lock.unlock();
    return *new Queue(*this);  // Never freed: storages refer to it.
  }
  const auto chosen = match == idle_queues_.rend() ? idle_queues_.begin() : std::prev(match.base());
  Queue& queue = **chosen;
  idle_queues_.erase(chosen);
  return queue;
}

void Gpu::return_queue(Queue& queue) {
  const std::scoped_lock lock(queue_mutex_);
  idle_queues_.push_back(&queue);
}

std::shared_ptr<Storage> Gpu::allocate(int64_t bytes) { return memory_->allocate(*Queue::Lease(*this), bytes); }

void Gpu::copy_bytes(const std::shared_ptr<Storage>& to, int64_t to_offset, const std::shared_ptr<Storage>& from,
                     int64_t from_offset, int64_t bytes) {
  for (const Storage* side : {to.get(), from.get()}) {
    check(!side->is_on_gpu() || side->device() == device_, "expected all tensors on one device, but found {} and {}",
          device_, side->device());
  }
  if (bytes == 0) return;
  Queue::Lease queue(*this);
  memory_->will_read(*queue, from);
  if (to->is_on_gpu()) memory_->will_write(*queue, to);
  std::byte* const destination = to->address() + to_offset;
  const std::byte* const source = from->address() + from_offset;
  if (to->is_on_gpu() && from->is_on_gpu()) {
    driver_.copy(destination, source, bytes, queue->stream());
    return;
  }
  to->is_on_gpu() ? driver_.upload(destination, source, bytes, queue->stream())
                  : driver_.download(destination, source, bytes, queue->stream());
  queue.finish();
}

Tensor Gpu::copy_of(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  const std::shared_ptr<Storage> storage = allocate(tensor.geometry().span() * width);
  copy_bytes(storage, 0, tensor.storage(), tensor.offset() * width, storage->bytes());
  return {storage, tensor.dtype(), {tensor.sizes(), tensor.strides()}};
}

Tensor Gpu::resident(const Tensor& weight) {
  const std::shared_ptr<Storage>& source = weight.storage();
  {
    const std::scoped_lock lock(weight_mutex_);
    if (const auto known = weights_.find(source); known != weights_.end())
      return {known->second, weight.dtype(), weight.geometry()};
  }
  forget_dead_weights();
  const Tensor copy = copy_of({source, DType::Byte, Geometry::contiguous({source->bytes()})});
  const std::scoped_lock lock(weight_mutex_);
  return {weights_.try_emplace(source, copy.storage()).first->second, weight.dtype(), weight.geometry()};
}

void Gpu::free_spare_memory() {
  arenas_->drop();
  forget_dead_weights();
}

void Gpu::forget_dead_weights() {
  const std::scoped_lock lock(weight_mutex_);
  std::erase_if(weights_, [](const auto& entry) { return entry.first.expired(); });
}

std::vector<Handle> Gpu::load(std::span<const Routine* const> routines, const CodeCache& cache, int threads) {
  const std::scoped_lock lock(code_mutex_);
  std::vector<const Routine*> fresh;
  std::unordered_set<std::string_view> fresh_keys;
  std::ranges::copy_if(routines, std::back_inserter(fresh), [&](const Routine* routine) {
    return !functions_.contains(routine->key()) && fresh_keys.insert(routine->key()).second;
  });
  const std::vector<std::string> texts = compile_routines(fresh, machine_, cache, threads);
  for (size_t i = 0; i < fresh.size(); ++i) {
    const Scope scope(*this);
    Handle module = nullptr;
    Handle function = nullptr;
    driver_.load_module(&module, texts[i].c_str());
    driver_.module_function(&function, module, fresh[i]->name().c_str());
    functions_[fresh[i]->key()] = function;
  }
  std::vector<Handle> functions;
  for (const Routine* routine : routines) functions.push_back(functions_.at(routine->key()));
  return functions;
}

void Gpu::drain() noexcept {
  if (NvidiaLibrary::is_forked()) return;
  const Scope scope(*this);
  const std::scoped_lock lock(launch_mutex_);  // A context cannot be synchronized while a graph is being recorded.
  driver_.synchronize_context.status();
}

bool Gpu::is_capturing(Handle stream) const {
  int status = 0;
  if (stream != Driver::default_stream) driver_.capture_status(stream, &status);
  return status != 0;
}

std::byte* Gpu::fault_word() const {
  const Queue* const queue = Queue::current(*this);
  if (!queue) internal_error("a kernel is launched without a queue");
  return queue->fault_word();
}

Handle Gpu::library_handle(const NvidiaLibrary::Function<Handle*>& create) {
  Handle& handle = library_handles_[&create];
  if (!handle) create(&handle);
  return handle;
}

}  // namespace relight::cuda
