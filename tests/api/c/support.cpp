#include "tests/api/c/support.h"

#include <fmt/format.h>
#include <unistd.h>

#include "frontend/files/file.h"
#include "frontend/files/zip.h"

namespace c_api {
namespace {

void append_elements(const relight_tensor& tensor, size_t dim, const float* first, Floats& elements) {
  if (dim == tensor.rank) {
    elements.push_back(*first);
    return;
  }
  for (int64_t i = 0; i < tensor.sizes[dim]; ++i)
    append_elements(tensor, dim + 1, first + (i * tensor.strides[dim]), elements);
}

std::string show_tensor(const relight_value* value) {
  const auto tensor = get<relight_tensor>(relight_value_get_tensor, value);
  if (tensor.dtype != RELIGHT_FLOAT32) return fmt::format("<dtype {}>", tensor.dtype);
  Floats elements;
  append_elements(tensor, 0, static_cast<const float*>(tensor.data), elements);
  return fmt::format("<{}>", fmt::join(elements, " "));
}

std::string show_items(const relight_value* value) {
  std::string result;
  for (size_t i = 0; i < relight_value_length(value); ++i) {
    if (i > 0) result += ", ";
    if (const char* field = relight_value_field(value, i)) result += fmt::format("{}=", field);
    if (relight_value_kind(value) == RELIGHT_KIND_DICT)
      result += show(get<const relight_value*>(relight_value_key, value, i)) + ": ";
    result += show(get<const relight_value*>(relight_value_item, value, i));
  }
  return result;
}

}  // namespace

void ok(relight_error* error) {
  if (error) throw std::runtime_error(relight_error_message(Owned<relight_error>(error).get()));
}

testing::AssertionResult fails(relight_error* error, relight_status status, const std::string& text) {
  const Owned<relight_error> owner(error);
  const std::string message = relight_error_message(error);
  if (relight_error_status(error) == status && message.find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << relight_error_status(error) << ": " << message;
}

Value integer(int64_t number) { return make<relight_value>(relight_value_new_int, number); }

Value text(const std::string& bytes) {
  return make<relight_value>(relight_value_new_string, bytes.data(), bytes.size());
}

Value list(const std::vector<const relight_value*>& items) {
  return make<relight_value>(relight_value_new_list, items.data(), items.size());
}

Value view(Floats& elements, Sizes sizes, const Sizes& strides) {
  if (sizes.empty()) sizes = {std::ssize(elements)};
  const relight_tensor tensor{elements.data(), RELIGHT_FLOAT32, sizes.size(), sizes.data(),
                              strides.empty() ? nullptr : strides.data()};
  return make<relight_value>(relight_value_new_tensor, &tensor);
}

std::string show(const relight_value* value) {
  switch (relight_value_kind(value)) {
    case RELIGHT_KIND_NONE: return "None";
    case RELIGHT_KIND_BOOL: return get<bool>(relight_value_get_bool, value) ? "True" : "False";
    case RELIGHT_KIND_INT: return std::to_string(get<int64_t>(relight_value_get_int, value));
    case RELIGHT_KIND_FLOAT: return fmt::format("{:.1f}", get<double>(relight_value_get_float, value));
    case RELIGHT_KIND_COMPLEX: {
      double real = 0;
      const auto imaginary = get<double>(relight_value_get_complex, value, &real);
      return fmt::format("{}{:+}j", real, imaginary);
    }
    case RELIGHT_KIND_STRING: {
      const char* bytes = nullptr;
      const auto length = get<size_t>(relight_value_get_string, value, &bytes);
      return fmt::format("'{}'", std::string_view(bytes, length));
    }
    case RELIGHT_KIND_TENSOR: return show_tensor(value);
    case RELIGHT_KIND_LIST: return "[" + show_items(value) + "]";
    case RELIGHT_KIND_TUPLE: return "(" + show_items(value) + ")";
    case RELIGHT_KIND_DICT: return "{" + show_items(value) + "}";
    default: return "a value of no known kind";
  }
}

std::string archive(const std::string& code, const std::map<std::string, std::string>& extra_files) {
  using relight::copy_bytes;
  relight::ZipMembers members{
      {"net/version", copy_bytes("10\n")},
      {"net/code/__torch__.py", copy_bytes(code)},
      {"net/constants.pkl", copy_bytes("\x80\x02).")},
      {"net/data.pkl", copy_bytes("\x80\x02"
                                  "c__torch__\nNet\n)\x81}b.")},  // A new Net, with the state {}.
  };
  for (const auto& [name, contents] : extra_files) members.emplace_back("net/extra/" + name, copy_bytes(contents));
  const std::filesystem::path path = fmt::format("{}relight-c-api-{}.pt", testing::TempDir(), getpid());
  if (!relight::write_zip(path, members)) throw std::runtime_error("cannot write " + path.string());
  std::string bytes = relight::Input::open(path).text();
  std::filesystem::remove(path);
  return bytes;
}

Model load(const std::string& code, int opt_level) {
  const auto options = make<relight_options>(relight_options_new);
  ok(relight_options_set_opt_level(options.get(), opt_level));
  const std::string bytes = archive(code);
  return make<relight_model>(relight_model_load_bytes, bytes.data(), bytes.size(), options.get());
}

const char* digits_path() { return DIGITS_MODEL; }

Value call(const Model& model, const char* method, const std::vector<relight_argument>& arguments) {
  return make<relight_value>(relight_model_call, model.get(), method, arguments.data(), arguments.size());
}

relight_error* try_call(const Model& model, const char* method, const std::vector<relight_argument>& arguments) {
  relight_value* result = nullptr;
  relight_error* error = relight_model_call(model.get(), method, arguments.data(), arguments.size(), &result);
  EXPECT_EQ(Value(result), nullptr);
  return error;
}

}  // namespace c_api
