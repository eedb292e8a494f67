#include "api/precision.h"

#include "ir/values/class_type.h"

namespace relight {
namespace {

std::optional<WeightType> weight_type_named(std::string_view name) {
  if (name == "f32") return WeightType::Unchanged;
  if (name == "int8-weights") return WeightType::Int8;
  return name == "int4" ? std::optional(WeightType::Int4) : std::nullopt;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Whether `layer` is one or more whole names of `path`, in a row.
bool lies_in(const std::string& path, const std::string& layer) {
  return ("." + path + ".").find("." + layer + ".") != std::string::npos;
}

}  // namespace

PrecisionRequest::PrecisionRequest(std::string_view text) {
  size_t comma = text.find(',');
  const std::string_view name = trimmed(text.substr(0, comma));
  const std::optional<WeightType> weights = weight_type_named(name);
  if (weights) {
    weights_ = *weights;
  } else if (name == "bf16" || name == "int8") {
    operands_ = name == "bf16" ? Precision::BFloat16 : Precision::Int8;
  } else if (name != "tf32") {
    fail(ErrorKind::Unsupported,
         "the precision '{}' is not supported: choose f32, tf32, bf16, int8, int8-weights or int4", name);
  }
  if (comma == std::string_view::npos) return;
  if (!weights) fail(ErrorKind::Usage, "the precision '{}' takes no exceptions; f32, int8-weights and int4 do", name);

  while (comma != std::string_view::npos) {
    text.remove_prefix(comma + 1);
    comma = text.find(',');
    const std::string_view exception = text.substr(0, comma);
    const size_t equals = exception.find('=');
    const std::optional<WeightType> type =
        equals == std::string_view::npos ? std::nullopt : weight_type_named(trimmed(exception.substr(equals + 1)));
    if (!type) {
      fail(ErrorKind::Usage, "'{}' is no exception to a precision: write LAYER=f32, LAYER=int8-weights or LAYER=int4",
           trimmed(exception));
    }
    exceptions_.push_back({std::string(trimmed(exception.substr(0, equals))), *type});
  }
}

WeightTypes PrecisionRequest::weight_types(const Module& module) const {
  WeightTypes types{.usual = weights_};
  for (const Exception& exception : exceptions_) {
    bool is_found = false;
    for_each_attribute(module.self, [&](const std::string& path, const Object& owner, size_t slot) {
      if (!lies_in(path, exception.layer)) return;
      for_each_value(owner.slots[slot], [&](const IValue& weight) {
        if (!weight.is_tensor()) return;
        types.exceptions[weight.to_tensor().storage().get()] = exception.type;
        is_found = true;
      });
    });
    if (!is_found)
      fail(ErrorKind::Usage, "the precision names '{}', but no layer or weight has that name", exception.layer);
  }
  return types;
}

}  // namespace relight
