#include "tools/cli/invocation.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <random>
#include <ranges>

#include "api/inspect/introspection.h"
#include "api/value_files.h"
#include "ir/schema/scanner.h"
#include "ir/values/conform.h"
#include "tools/cli/size_ranges.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

bool is_file(const std::string& text) {
  std::error_code ignored;
  return std::filesystem::exists(text, ignored) && !std::filesystem::is_directory(text, ignored);
}

std::optional<DType> parse_dtype(const std::string& name) {
  static const std::map<std::string, DType> short_names{
      {"f16", DType::Half},        {"bf16", DType::BFloat16},   {"f32", DType::Float},  {"f64", DType::Double},
      {"u8", DType::Byte},         {"i8", DType::Char},         {"i16", DType::Short},  {"i32", DType::Int},
      {"i64", DType::Long},        {"u16", DType::UInt16},      {"u32", DType::UInt32}, {"u64", DType::UInt64},
      {"c32", DType::ComplexHalf}, {"c64", DType::ComplexFloat}};
  const auto found = short_names.find(name);
  return found == short_names.end() ? dtype_from_name(name) : found->second;
}

/// `1x3x8x8` or `[1,3,8,8]`, with an optional `:dtype`, as a tensor without data.
std::optional<Tensor> parse_shape(const std::string& text) {
  const size_t colon = text.find(':');
  const std::optional<DType> dtype = colon == std::string::npos ? DType::Float : parse_dtype(text.substr(colon + 1));
  std::string list = text.substr(0, colon);
  std::erase(list, ' ');
  const bool is_bracketed = list.starts_with('[') && list.ends_with(']');
  Dims sizes;
  for (const std::string& part : is_bracketed ? split(list.substr(1, list.size() - 2), ',') : split(list, 'x')) {
    int64_t size = 0;
    const auto [end, problem] = std::from_chars(part.data(), part.data() + part.size(), size);
    if (problem != std::errc() || end != part.data() + part.size() || size < 0) return std::nullopt;
    sizes.push_back(size);
  }
  return dtype && !list.empty() ? std::optional(Tensor::meta(*dtype, sizes)) : std::nullopt;
}

/// Detectors take a list of images, so one tensor on the command line stands for a list of one.
bool is_tensor_list(const Type& type) { return type.is(TypeKind::List) && type.element()->is(TypeKind::Tensor); }

/// Turns the `-i` options into arguments, guided by the method's declared types.
class InputReader {
 public:
  InputReader(const Function& method, uint64_t seed) : method_(method), random_(seed) {}

  void add(const std::string& text) {
    shaped.emplace_back();
    const size_t equals = is_file(text) ? std::string::npos : text.find('=');
    const std::string name = equals == std::string::npos ? "" : text.substr(0, equals);
    const bool is_named = method_.schema().find_argument(name).has_value();
    const std::string rest = is_named ? text.substr(equals + 1) : text;
    if (is_file(rest)) {
      add_file(is_named ? name : "", read_values(rest));
    } else {
      add_value(is_named ? name : "", parse(rest, *type_of(is_named ? name : "")));
    }
  }

  /// Tensors without data are filled at random: floats from a normal distribution, and integers with 0 or 1,
  /// which suit token ids and masks alike.
  void add_value(const std::string& name, const IValue& value) {
    IValue filled = deep_copy(value, [&](const Tensor& shape) {
      if (shape.has_data()) return shape;
      const Tensor tensor = Tensor::empty(shape.dtype(), shape.sizes());
      for_each_element(tensor, [&](std::byte* element) {
        (is_integral(tensor.dtype()) ? Scalar(random_() % 2) : Scalar(normal_(random_))).store(element, tensor.dtype());
      });
      return tensor;
    });
    if (filled.is_tensor() && !shaped.empty()) shaped.back() = filled.to_tensor();
    if (filled.is_tensor() && is_tensor_list(*type_of(name)))
      filled = IValue::list(Type::of(TypeKind::Tensor), {filled});
    (name.empty() ? inputs.positional.emplace_back() : inputs.keywords.emplace_back(name, IValue()).second) =
        std::move(filled);
  }

  Inputs inputs;
  std::vector<Tensor> shaped;

 private:
  /// The type of the argument `name`, or else of the next positional one.
  TypePtr type_of(const std::string& name) const {
    const std::vector<Argument>& formals = method_.schema().arguments;
    const size_t index = method_.schema().find_argument(name).value_or(inputs.positional.size() + 1);
    return index < formals.size() ? formals[index].type : Type::of(TypeKind::Any);
  }

  void add_file(const std::string& name, const NamedValues& values) {
    const TypePtr type = type_of(name);
    const auto is_argument = [&](const auto& member) {
      return method_.schema().find_argument(member.first).has_value();
    };
    const bool are_arguments = name.empty() && std::ranges::all_of(values, is_argument);
    if (!values[0].first.empty() && !are_arguments && type->is(TypeKind::Dict)) {
      const auto dict = std::make_shared<Dict>(type->parts()[0], type->parts()[1]);
      for (const auto& [key, value] : values) dict->set(key, value);
      add_value(name, dict);
    } else if (name.empty() && values[0].second.is(IValue::Kind::Tuple) && !conform(values[0].second, type)) {
      for (const IValue& item : values[0].second.items()) add_value("", item);
    } else {
      for (const auto& [key, value] : values)
        add_member(are_arguments || (name.empty() && is_argument(std::pair(key, 0))) ? key : name, value);
    }
  }

  /// NumPy saves a number as an array without dimensions.
  void add_member(const std::string& name, const IValue& value) {
    const bool is_number =
        value.is_tensor() && value.to_tensor().dim() == 0 && !type_of(name)->may_contain(TypeKind::Tensor);
    add_value(name, is_number ? IValue(Scalar::load(value.to_tensor().bytes(), value.to_tensor().dtype())) : value);
  }

  static IValue parse(const std::string& text, const Type& type) {
    if (type.is(TypeKind::String)) return text;
    if (has_ranges({text}))
      fail(ErrorKind::Usage, "'{}' has a range of sizes, which only `relight bench` and `--emit so` take", text);
    const bool wants_tensor = is_subtype(*Type::of(TypeKind::Tensor), type) || is_tensor_list(type);
    const bool is_plain_number =
        text.find_first_of("x:[") == std::string::npos && is_subtype(*Type::of(TypeKind::Int), type);
    if (const std::optional<Tensor> shape = wants_tensor && !is_plain_number ? parse_shape(text) : std::nullopt)
      return *shape;
    if (text == "true" || text == "false") return text == "true";
    try {
      Scanner scanner(std::make_shared<Source>(Source{"<input>", text}));
      IValue value = scanner.literal(type);
      if (scanner.at_end()) return value;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what is no literal is text, or a file that is missing.
    }
    if (text.find_first_of("./") != std::string::npos && !is_subtype(*Type::of(TypeKind::String), type)) {
      fail(ErrorKind::File, "cannot open {}: there is no such file", text);
    }
    if (type.is(TypeKind::Tensor) || is_tensor_list(type))
      fail(ErrorKind::Usage, "'{}' is neither a file nor a shape such as 1x3x224x224 or 1x128:i64", text);
    return text;
  }

  const Function& method_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

[[noreturn]] void ask_for_inputs(const Settings& settings, const Function& method) {
  std::string example;
  for (const Argument& argument : std::span(method.schema().arguments).subspan(1)) {
    if (argument.default_value) continue;
    const bool is_number = is_subtype(*argument.type, *Type::of(TypeKind::Number));
    example += fmt::format(" -i {0}={1}", argument.name,
                           is_number ? "1" : argument.name + (argument.type->is(TypeKind::Tensor) ? ".npy" : ".pt"));
  }
  fail(ErrorKind::Usage,
       "the model needs inputs: {}\n  Give each a file, a shape such as 1x3x224x224, or a literal:\n  relight run "
       "{}{}{}",
       signature(method), settings.model, settings.method ? " --method " + *settings.method : "", example);
}

std::shared_ptr<const Model> load(const Settings& settings, double& milliseconds) {
  std::shared_ptr<const Model> model;
  milliseconds = milliseconds_of([&] { model = load_model(settings); });
  return model;
}

}  // namespace

std::shared_ptr<const Model> load_model(const Settings& settings) {
  return with_progress("loading", [&] { return Model::load(settings.model, settings.options); });
}

ReadCall read_call(const Session& session, const Settings& settings) {
  MemberPath method = settings.method ? split(*settings.method, '.') : session.call_method();
  const Function& function = session.method(method);
  InputReader reader(function, settings.seed);
  for (const std::string& input : settings.inputs) reader.add(input);
  if (settings.inputs.empty()) {
    const auto& traced = session.model()->metadata().traced_inputs;
    if (const auto found = traced.find(settings.method.value_or("forward")); found != traced.end()) {
      for (const IValue& value : found->second) reader.add_value("", value);
    } else if (function.schema().arguments.size() > 1 && !function.schema().arguments[1].default_value) {
      ask_for_inputs(settings, function);
    }
  }
  return {{std::move(method), std::move(reader.inputs)}, std::move(reader.shaped)};
}

Invocation::Invocation(const Settings& settings) : session(load(settings, load_ms)) {
  ReadCall call = read_call(session, settings);
  method = std::move(call.method);
  inputs = std::move(call.inputs);
  seed_generator(settings.seed);
}

}  // namespace relight::cli
