#include "backends/cuda/driver/gpu.h"

#include <algorithm>
#include <unordered_set>

#include "ir/budget.h"

namespace relight::cuda {
namespace {

/// The driver compiles PTX for any later GPU, so these serve all from Turing on.
constexpr std::array architectures{90, 80, 75};
/// Freed memory is kept for the next call, up to this share of the GPU's.
constexpr size_t kept_share = 4;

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
  const Driver::PoolProperties properties{.device = handle};
  driver_.create_pool(&pool_, &properties);
  size_t total = 0;
  driver_.total_memory(&total, handle);
  uint64_t kept = total / kept_share;
  driver_.set_pool_attribute(pool_, Driver::release_threshold, &kept);
  driver_.create_stream(&recording_stream_, Driver::non_blocking);
  void* word = nullptr;
  driver_.allocate_on_host(&word, sizeof(int32_t), Driver::portable_and_mapped);
  driver_.address_on_device(&fault_word_on_device_, word, 0);
  fault_word_ = static_cast<int32_t*>(word);
  *fault_word_ = 0;
}

Gpu::Scope::~Scope() {
  Handle popped = nullptr;
  if (is_current_) gpu_.driver_.pop_context.status(&popped);
}

std::shared_ptr<Storage> Gpu::allocate(int64_t bytes) {
  constexpr int64_t granule = 256;
  std::shared_ptr<void> charge = BudgetScope::charge_memory(bytes);
  const Scope scope(*this);
  const auto size = static_cast<size_t>(round_up(std::max<int64_t>(bytes, 1), granule));
  std::byte* address = nullptr;
  const auto attempt = [&] { return driver_.allocate.status(&address, size, pool_, Driver::default_stream); };
  int status = attempt();
  if (status == Driver::out_of_memory) {
    forget_dead_weights();
    status = attempt();
  }
  check(status != Driver::out_of_memory, "out of memory on {}: cannot allocate {} bytes", device_, bytes);
  driver_.allocate.require(status);
  const auto release = [this, charge = std::move(charge)](std::byte* memory) {
    const Scope current(*this);
    driver_.free.status(memory, Driver::default_stream);
  };
  return std::make_shared<Storage>(address, bytes, std::shared_ptr<std::byte>(address, release), device_);
}

void Gpu::copy_bytes(Storage& to, int64_t to_offset, const Storage& from, int64_t from_offset, int64_t bytes) const {
  for (const Storage* side : {static_cast<const Storage*>(&to), &from}) {
    check(!side->is_on_gpu() || side->device() == device_, "expected all tensors on one device, but found {} and {}",
          device_, side->device());
  }
  if (bytes == 0) return;
  const Scope scope(*this);
  std::byte* const destination = to.address() + to_offset;
  const std::byte* const source = from.address() + from_offset;
  if (!to.is_on_gpu()) {
    driver_.download(destination, source, bytes);
    return;
  }
  to.is_dirty = true;
  from.is_on_gpu() ? driver_.copy(destination, source, bytes) : driver_.upload(destination, source, bytes);
}

Tensor Gpu::copy_of(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  const std::shared_ptr<Storage> storage = allocate(tensor.geometry().span() * width);
  copy_bytes(*storage, 0, *tensor.storage(), tensor.offset() * width, storage->bytes());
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

void Gpu::synchronize() const {
  const Scope scope(*this);
  driver_.synchronize_stream(Driver::default_stream);
}

void Gpu::drain() const noexcept {
  const Scope scope(*this);
  driver_.synchronize_context.status();
}

bool Gpu::take_fault() {
  synchronize();
  const bool has_fault = *fault_word_ != 0;
  *fault_word_ = 0;
  return has_fault;
}

Handle Gpu::library_handle(const NvidiaLibrary::Function<Handle*>& create) {
  Handle& handle = library_handles_[&create];
  if (!handle) create(&handle);
  return handle;
}

}  // namespace relight::cuda
