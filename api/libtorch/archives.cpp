// Loading and saving modules, pickles and tensors, and reading the members of an archive.
#include <cstdlib>
#include <istream>

#include "api/libtorch/include/script/serialize.h"
#include "api/libtorch/instance.h"
#include "api/libtorch/native.h"
#include "api/method_call.h"
#include "frontend/files/file.h"
#include "frontend/pickle/pickler.h"
#include "frontend/script/writing/archive_writer.h"
#include "ir/values/conform.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight::libtorch {
namespace {

/// The writers of zip files need a path. This gives `write` one in a private folder, and returns what it wrote there.
std::string bytes_written_by(const std::function<void(const std::filesystem::path&)>& write) {
  struct Folder {
    Folder() { check(mkdtemp(path.data()) != nullptr, "cannot make the folder {}", path); }
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }

    std::string path = std::filesystem::temp_directory_path() / "relight-XXXXXX";
  } const folder;
  const std::filesystem::path file = std::filesystem::path(folder.path) / "archive";
  write(file);
  return Input::open(file).text();
}

/// As in libtorch, the archive is all of the stream, wherever that stands.
std::string bytes_in(std::istream& in) {
  in.clear();
  in.seekg(0);
  return {std::istreambuf_iterator<char>(in), {}};
}

std::string bytes_in(const caffe2::serialize::ReadAdapterInterface& source) {
  std::string bytes(source.size(), '\0');
  const size_t count = source.read(0, bytes.data(), bytes.size(), "reading file");
  TORCH_CHECK(count == bytes.size(), "could read only ", count, " of the archive's ", bytes.size(), " bytes");
  return bytes;
}

torch::jit::Module as_module(const std::shared_ptr<const Model>& model, std::optional<c10::Device> device,
                             torch::jit::ExtraFilesMap& extra_files) {
  for (const auto& [name, contents] : model->metadata().extra_files) {
    if (const auto wanted = extra_files.find(name); wanted != extra_files.end()) wanted->second = contents;
  }
  torch::jit::Module module(std::make_shared<Instance>(std::make_shared<Session>(model)), {});
  module.to(device.value_or(c10::kCPU));
  return module;
}

void write_tensors(const std::vector<at::Tensor>& tensors, const std::filesystem::path& path) {
  const auto type = std::make_shared<ClassType>(TypeKind::Class, QualifiedName("__torch__.Module"), true);
  for (size_t i = 0; i < tensors.size(); ++i)
    type->add_attribute({std::to_string(i), Type::of(TypeKind::Tensor), ClassType::Role::Parameter});
  const auto self = std::make_shared<Object>(type);
  std::ranges::transform(tensors, self->slots.begin(), defined);
  write_archive(path, {.module = {self}}, nullptr, Dispatcher::instance(), run_method);
}

std::vector<at::Tensor> tensors_in(const Model& model, std::optional<c10::Device> device) {
  const Object& self = *model.module().self;
  std::vector<at::Tensor> tensors;
  while (const std::optional<size_t> slot = self.type->find_slot(std::to_string(tensors.size())))
    tensors.push_back(wrap(self.slots[*slot].to_tensor()).to(device.value_or(c10::kCPU)));
  return tensors;
}

void write_pickle(const IValue& value, const std::filesystem::path& path) {
  const auto annotate = [](const TypePtr& type) {
    check(!type->as_class(), "a value of the class {} cannot be pickled without its code", *type);
    return annotation(*type);
  };
  const Pickle pickled = pickle(value, {.annotate = annotate});
  ZipMembers members{{"archive/data.pkl", copy_bytes(pickled.bytes)}, {"archive/version", copy_bytes("3\n")}};
  for (size_t key = 0; key < pickled.records.size(); ++key)
    members.emplace_back(fmt::format("archive/data/{}", key), pickled.records[key]);
  check(write_zip(path, members), "cannot write {}", path.string());
}

IValue read_pickle(std::string_view bytes) {
  // There is no code that could define the types of containers, so those follow from their contents.
  const auto any = [](const std::string& /*annotation*/) { return Type::of(TypeKind::Any); };
  const IValue value = Container(Input(bytes)).read_pickle("data", {.annotated_type = any});
  return conform(value, Type::of(TypeKind::Any)).value_or(value);
}

}  // namespace
}  // namespace relight::libtorch

namespace own = relight::libtorch;

namespace caffe2::inline on_relight::serialize {

PyTorchStreamReader::PyTorchStreamReader(const std::string& path)
    : container_(own::guarded([&] { return std::make_shared<const relight::Container>(relight::Input::open(path)); })) {
}

PyTorchStreamReader::PyTorchStreamReader(std::istream* in)
    : bytes_(std::make_shared<const std::string>(own::bytes_in(*in))),
      container_(own::guarded([&] { return std::make_shared<const relight::Container>(relight::Input(*bytes_)); })) {}

PyTorchStreamReader::PyTorchStreamReader(const std::shared_ptr<ReadAdapterInterface>& source)
    : bytes_(std::make_shared<const std::string>(own::bytes_in(*source))),
      container_(own::guarded([&] { return std::make_shared<const relight::Container>(relight::Input(*bytes_)); })) {}

bool PyTorchStreamReader::hasRecord(const std::string& name) const { return container_->has(name); }

std::tuple<c10::DataPtr, size_t> PyTorchStreamReader::getRecord(const std::string& name) const {
  const auto record = std::make_shared<std::string>(own::guarded([&] { return container_->read(name); }));
  return {c10::DataPtr(record, record->data()), record->size()};
}

std::vector<std::string> PyTorchStreamReader::getAllRecords() const { return container_->names(); }

}  // namespace caffe2::inline on_relight::serialize

namespace torch::inline on_relight {

namespace jit {

Module load(const std::string& path, std::optional<Device> device, ExtraFilesMap& extra_files, bool /*debugs*/) {
  return own::guarded(
      [&] { return own::as_module(relight::Model::load(path, own::Instance::options()), device, extra_files); });
}

Module load(std::istream& in, std::optional<Device> device, ExtraFilesMap& extra_files, bool /*debugs*/) {
  return own::guarded([&] {
    return own::as_module(relight::Model::load_bytes(own::bytes_in(in), own::Instance::options()), device, extra_files);
  });
}

Module load(const std::shared_ptr<caffe2::serialize::ReadAdapterInterface>& source, std::optional<Device> device,
            ExtraFilesMap& extra_files, bool /*debugs*/) {
  return own::guarded([&] {
    return own::as_module(relight::Model::load_bytes(own::bytes_in(*source), own::Instance::options()), device,
                          extra_files);
  });
}

Module load(const std::string& path, std::optional<Device> device, bool /*debugs*/) {
  ExtraFilesMap none;
  return load(path, device, none);
}

Module load(std::istream& in, std::optional<Device> device, bool /*debugs*/) {
  ExtraFilesMap none;
  return load(in, device, none);
}

Module load(const std::shared_ptr<caffe2::serialize::ReadAdapterInterface>& source, std::optional<Device> device,
            bool /*debugs*/) {
  ExtraFilesMap none;
  return load(source, device, none);
}

void Module::save(const std::string& path, const ExtraFilesMap& extra_files) const {
  own::guarded([&] {
    const relight::Archive archive{.module = instance().session()->snapshot(path_),
                                   .extra_files = {extra_files.begin(), extra_files.end()}};
    relight::write_archive(path, archive, nullptr, relight::Dispatcher::instance(), relight::run_method);
  });
}

void Module::save(std::ostream& out, const ExtraFilesMap& extra_files) const {
  out << own::guarded([&] { return own::bytes_written_by([&](const std::string& path) { save(path, extra_files); }); });
}

}  // namespace jit

std::vector<char> pickle_save(const IValue& value) {
  const std::string bytes =
      own::guarded([&] { return own::bytes_written_by(std::bind_front(own::write_pickle, own::native(value))); });
  return {bytes.begin(), bytes.end()};
}

IValue pickle_load(const std::vector<char>& bytes) {
  return own::guarded([&] { return own::wrap(own::read_pickle({bytes.data(), bytes.size()})); });
}

void save(const std::vector<Tensor>& tensors, const std::string& path) {
  own::guarded([&] { own::write_tensors(tensors, path); });
}

void save(const std::vector<Tensor>& tensors, std::ostream& out) {
  out << own::guarded([&] { return own::bytes_written_by(std::bind_front(own::write_tensors, tensors)); });
}

void load(std::vector<Tensor>& tensors, const std::string& path, std::optional<Device> device) {
  tensors = own::guarded([&] { return own::tensors_in(*relight::Model::load(path, {.opt_level = 0}), device); });
}

void load(std::vector<Tensor>& tensors, std::istream& in, std::optional<Device> device) {
  tensors = own::guarded(
      [&] { return own::tensors_in(*relight::Model::load_bytes(own::bytes_in(in), {.opt_level = 0}), device); });
}

}  // namespace torch::inline on_relight
