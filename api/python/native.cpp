#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/compile/plan_compiler.h"
#include "api/python/budgets.h"
#include "api/python/convert.h"
#include "api/python/extending.h"
#include "api/python/pickling.h"
#include "api/python/tensor_exports.h"
#include "api/python/tools.h"
#include "api/session.h"
#include "ir/values/custom_class.h"
#include "runtime/devices.h"

namespace relight {
namespace {

using namespace nb::literals;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Anything that takes a session's lock must first let go of the GIL, which a call needs to free its arguments.
template <class Function>
auto without_gil(Function function) {
  const nb::gil_scoped_release released;
  return function();
}

Inputs convert_inputs(Converter& converter, const nb::args& args, const nb::kwargs& kwargs) {
  Inputs inputs;
  for (const nb::handle argument : args) inputs.positional.push_back(converter.from_python(argument));
  for (const auto [name, value] : kwargs)
    inputs.keywords.emplace_back(nb::cast<std::string>(name), converter.from_python(value));
  return inputs;
}

/// What `action` gives for these arguments, which get back what it has written to them.
template <class Action>
nb::object with_inputs(const nb::args& args, const nb::kwargs& kwargs, const Action& action) {
  Converter converter;
  const Inputs inputs = convert_inputs(converter, args, kwargs);
  const StreamScope stream(converter.stream());
  const IValue result = interruptibly([&] { return action(inputs); });
  converter.write_back();
  return converter.to_python(result);
}

/// Removes the keyword `name`, which is an index or a key, or a sequence of those.
std::vector<IValue> take_path(const nb::kwargs& kwargs, const char* name, std::vector<IValue> otherwise) {
  if (!kwargs.contains(name)) return otherwise;
  const IValue path = Converter().from_python(kwargs.attr("pop")(name));
  return path.is(IValue::Kind::Tuple) || path.is(IValue::Kind::List) ? path.items() : std::vector{path};
}

/// Removes `sizes={(argument, dimension): (least, most)}`. A model's own argument of that name stays, since no dict of
/// TorchScript has tuples for keys.
std::vector<SizeRange> take_ranges(const nb::kwargs& kwargs) {
  std::vector<SizeRange> ranges;
  if (!kwargs.contains("sizes") || !nb::isinstance<nb::dict>(kwargs["sizes"])) return ranges;
  for (const auto [key, value] : nb::borrow<nb::dict>(kwargs["sizes"])) {
    if (!nb::isinstance<nb::tuple>(key)) return {};
    const IValue place = Converter().from_python(key);
    const IValue bounds = Converter().from_python(value);
    const auto is_int = [](const IValue& item) { return item.is(IValue::Kind::Int); };
    const bool is_sequence = bounds.is(IValue::Kind::Tuple) || bounds.is(IValue::Kind::List);
    if (place.items().size() != 2 || !is_int(place.items()[1]) || !is_sequence || bounds.items().size() != 2 ||
        !std::ranges::all_of(bounds.items(), is_int))
      fail(ErrorKind::Usage, "'sizes' must map (argument, dimension) to (least, most), but maps {} to {}", place,
           bounds);
    ranges.push_back(
        {place.items()[0], place.items()[1].to_int(), bounds.items()[0].to_int(), bounds.items()[1].to_int()});
  }
  if (!ranges.empty()) kwargs.attr("pop")("sizes");
  return ranges;
}

/// A method, bound to a session.
struct Method {
  nb::object call(const nb::args& args, const nb::kwargs& kwargs) const {
    return with_inputs(args, kwargs, [&](const Inputs& inputs) { return session->call(path, inputs); });
  }

  nb::object vmap(nb::handle in_dims, int64_t out_dims) const {
    const auto run = [self = nb::find(this), dims = BatchDims{Converter().from_python(in_dims), out_dims}](
                         const nb::args& args, const nb::kwargs& kwargs) {
      const auto& method = nb::cast<const Method&>(self);
      return with_inputs(args, kwargs,
                         [&](const Inputs& inputs) { return method.session->vmap(method.path, inputs, dims); });
    };
    return nb::cpp_function(run);
  }

  nb::object value_and_grad(const nb::args& args, const nb::kwargs& kwargs) const {
    const ArgumentPath wrt = take_path(kwargs, "wrt", {0});
    return with_inputs(args, kwargs, [&](const Inputs& inputs) {
      const auto [value, gradient] = session->value_and_grad(path, inputs, wrt);
      return IValue::tuple({value, gradient});
    });
  }

  template <auto Derivative>
  nb::object differentiate(const nb::args& args, const nb::kwargs& kwargs) const {
    const ArgumentPath wrt = take_path(kwargs, "wrt", {0});
    const ResultPath of = take_path(kwargs, "of", {});
    return with_inputs(args, kwargs,
                       [&](const Inputs& inputs) { return (session->*Derivative)(path, inputs, wrt, of); });
  }

  void prepare(const nb::args& args, const nb::kwargs& kwargs) const {
    const std::vector<SizeRange> ranges = take_ranges(kwargs);
    Converter converter;
    const Inputs inputs = convert_inputs(converter, args, kwargs);
    const StreamScope stream(converter.stream());
    interruptibly([&] { ranges.empty() ? session->prepare(path, inputs) : session->prepare(path, inputs, ranges); });
  }

  std::string describe() const { return signature(session->method(path)); }

  /// Pickles as the call `session.method(path)`.
  nb::tuple reduce() const {
    const nb::object bind = nb::module_::import_("operator").attr("methodcaller")("method", path);
    return nb::make_tuple(bind, nb::make_tuple(nb::find(session)));
  }

  Session* session;
  MemberPath path;
};

/// What each member of the submodule at `path` is: "method", "module", "parameter", "buffer" or "attribute".
nb::dict members(const Session& session, const MemberPath& path) {
  const std::shared_ptr<const ClassType> type = without_gil([&] { return session.type_of(path); });
  const nb::dict kinds;
  for (const ClassType::Attribute& attribute : type->attributes()) {
    constexpr std::array by_role{"attribute", "parameter", "buffer"};
    const bool is_object =
        (attribute.type->is(TypeKind::Class) && !is_custom(*attribute.type)) || attribute.type->is(TypeKind::Interface);
    kinds[to_python_string(attribute.name)] = is_object ? "module" : by_role[static_cast<size_t>(attribute.role)];
  }
  for (const ClassType::Member& constant : type->members()) kinds[to_python_string(constant.name)] = "attribute";
  for (const Function* method : type->methods()) {
    kinds[to_python_string(method->name())] = "method";
    kinds[to_python_string(without_overload_suffix(method->name()))] = "method";
  }
  return kinds;
}

nb::dict extra_files(const Session& session) {
  const std::shared_ptr<const Model> model = without_gil([&] { return session.model(); });
  const nb::dict files;
  for (const auto& [name, contents] : model->metadata().extra_files)
    files[to_python_string(name)] = nb::bytes(contents.data(), contents.size());
  return files;
}

nb::dict statistics(const Session& session) {
  const CompileStatistics so_far = without_gil([&] { return session.model()->statistics(); });
  const nb::dict figures;
  figures["plans"] = so_far.plans;
  figures["captures"] = so_far.captures;
  figures["kernels"] = so_far.kernels;
  figures["planning_seconds"] = so_far.planning_seconds;
  figures["instance_seconds"] = so_far.instance_seconds;
  figures["codegen_seconds"] = so_far.codegen_seconds;
  return figures;
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    nb::list frames;
    for (const ErrorFrame& frame : error.frames()) {
      frames.append(nb::make_tuple(to_python_string(frame.file), frame.line, to_python_string(frame.function),
                                   to_python_string(frame.module)));
    }
    const nb::object type = nb::module_::import_("relight._error").attr("Error");
    PyErr_SetObject(type.ptr(), type(to_python_string(error.what()), static_cast<int>(error.kind()), frames).ptr());
  } catch (const InternalError& error) {
    const nb::object type = nb::module_::import_("relight._error").attr("Error");
    PyErr_SetString(type.ptr(), fmt::format("internal error, please report it: {}", error.what()).c_str());
  }
}

Tensor moved_to(const Tensor& tensor, std::string_view name) {
  const Device device = Device::parse(name);
  if (device.type != DeviceType::CPU && device.type != DeviceType::CUDA)
    fail(ErrorKind::Unsupported, "the device {} is not supported: choose cpu or cuda", device);
  return placed_on(tensor, device.type == DeviceType::CUDA ? open_gpu(device) : Device());
}

void define_tensor(const nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor",
                     "A tensor that NumPy cannot hold, as on a GPU, or one that is marked as requiring a gradient.")
      .def(
          "__init__",
          [](Tensor* self, nb::handle data, bool requires_grad) {
            const Tensor source = Converter().from_python(data).to_tensor();
            new (self) Tensor(source.view(source.geometry()));  // The mark must not reach `data`.
            self->set_requires_grad(requires_grad);
          },
          "data"_a, "requires_grad"_a = false, "View any tensor that a model takes, without a copy.")
      .def_prop_ro(
          "shape", [](const Tensor& self) { return nb::tuple(Converter().to_python(self.sizes())); },
          "The size of each dimension.")
      .def_prop_ro(
          "dtype", [](const Tensor& self) { return info(self.dtype()).python_name; },
          "The element type as PyTorch names it, such as `bfloat16`.")
      .def_prop_ro(
          "device", [](const Tensor& self) { return to_string(self.device()); }, "Such as `cpu` or `cuda:0`.")
      .def_prop_ro("requires_grad", &Tensor::requires_grad, "Whether a model may differentiate with respect to it.")
      .def("to", moved_to, "device"_a, "Return it on `cpu` or a GPU such as `cuda:0`, as a copy unless it lies there.")
      .def("__dlpack__", export_dlpack, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__array__", export_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("__getstate__", tensor_state)
      .def("__setstate__", [](Tensor* self, const nb::tuple& state) { new (self) Tensor(tensor_from_state(state)); })
      .def("__repr__", [](const Tensor& self) {
        return fmt::format("<relight.Tensor {}{}>", self, self.requires_grad() ? ", requires_grad" : "");
      });
}

void define_session(const nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__",
           [](Options* self, std::string_view device, int opt_level, int threads, std::string precision) {
             new (self) Options{opt_level, threads, Device::parse(device), std::move(precision)};
           })
      .def("set_limit", [](Options& self, std::string_view name, int64_t value) { self.limits.set(name, value); });
  nb::class_<Method>(module, "Method", "A method of a model.")
      .def("__call__", &Method::call, "Run it, with positional, keyword and default arguments.")
      .def("value_and_grad", &Method::value_and_grad,
           "Return the result, and the gradient of its sum for the argument `wrt`.")
      .def("jacobian", &Method::differentiate<&Session::jacobian>,
           "Return the derivative of each tensor in the part `of` the result, for the argument `wrt`.")
      .def("hessian", &Method::differentiate<&Session::hessian>,
           "Return the second derivative of the sum of the part `of` the result, for the argument `wrt`.")
      .def("vmap", &Method::vmap, "in_dims"_a.none() = 0, "out_dims"_a = 0,
           "Return a function that runs it on a batch of samples.")
      .def("prepare", &Method::prepare, "Compile for these arguments now, leaving the state untouched.")
      .def_prop_ro(
          "signature", [](const Method& self) { return without_gil([&] { return self.describe(); }); },
          "Its name, arguments and result, as TorchScript declares them.")
      .def("__reduce__", &Method::reduce)
      .def(
          "__repr__", [](const Method& self) { return fmt::format("<relight.Method {}>", self.describe()); },
          WithoutGil());
  nb::class_<Session>(module, "Session", nb::dynamic_attr())  // For `settings`.
      .def_static("from_file",
                  [](const std::filesystem::path& path, const Options& options) {
                    return interruptibly([&] { return new Session(Model::load(path, options)); });
                  })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const Options& options) {
                    return interruptibly([view = std::string_view(bytes.c_str(), bytes.size()), &options] {
                      return new Session(Model::load_bytes(view, options));
                    });
                  })
      .def(
          "clone", [](const Session& self) { return new Session(self); }, WithoutGil())
      .def(
          "method", [](Session& self, MemberPath path) { return Method{&self, std::move(path)}; },
          nb::keep_alive<0, 1>())
      .def(
          "type_name",
          [](const Session& self, const MemberPath& path) { return QualifiedName(self.type_of(path)->name()).name(); },
          WithoutGil())
      .def("call_method", &Session::call_method, WithoutGil())
      .def("members", members)
      .def("attribute",
           [](const Session& self, const MemberPath& path) {
             return Converter().to_python(without_gil([&] { return self.attribute_view(path); }));
           })
      .def(
          "set_attribute",
          [](Session& self, const MemberPath& path, nb::handle object) {
            const IValue value = Converter().from_python(object);
            without_gil([&] { self.set_attribute(path, value); });
          },
          "path"_a, "value"_a.none())
      .def("set_training", &Session::set_training, WithoutGil())
      .def("save_whole", save_whole, WithoutGil())
      .def("extra_files", extra_files)
      .def("statistics", statistics);
}

}  // namespace
}  // namespace relight

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // A model that is still alive at exit is no leak.
  nanobind::register_exception_translator(relight::translate_error);
  module.attr("__version__") = RELIGHT_VERSION;
  relight::define_tensor(module);
  relight::define_budgets(module);
  relight::define_extending(module);
  relight::define_fallback(module);
  relight::define_session(module);
  relight::define_tools(module);
}
