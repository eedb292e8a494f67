#include "api/results.h"

#include <map>

#include "ir/support/limits.h"
#include "ir/values/parts.h"

namespace relight {
namespace {

class Flattener {
 public:
  void add(const IValue& value, const std::string& name = "") {
    const Nested nested;
    if (value.is(IValue::Kind::Dict)) {
      for (const auto& [key, item] : value.to_dict().entries()) {
        add(item, (name.empty() ? "" : name + ".") + (key.is(IValue::Kind::String) ? key.to_str() : to_string(key)));
      }
    } else if (value.is(IValue::Kind::Tuple) || value.is(IValue::Kind::List)) {
      for (size_t i = 0; i < value.items().size(); ++i)
        add(value.items()[i], name.empty() ? "" : fmt::format("{}.{}", name, i));
    } else {
      const std::string stem = name.empty() ? fmt::format("output{}", unnamed_++) : name;
      const int earlier = taken_[stem]++;
      add_leaf(value, earlier == 0 ? stem : fmt::format("{}.{}", stem, earlier));
    }
  }

  NamedValues leaves;

 private:
  void add_leaf(const IValue& value, const std::string& name) {
    const Parts* parts = value.is_tensor() ? value.to_tensor().parts() : nullptr;
    if (!parts) leaves.emplace_back(name, value);
    for (size_t i = 0; parts && i < parts->tensors.size(); ++i)
      add(parts->tensors[i], fmt::format("{}.{}", name, part_name(*parts, i)));
  }

  int unnamed_ = 0;
  std::map<std::string, int> taken_;
};

}  // namespace

NamedValues flatten_result(const IValue& result) {
  Flattener flattener;
  flattener.add(result);
  return std::move(flattener.leaves);
}

}  // namespace relight
