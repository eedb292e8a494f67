#include "api/results.h"

#include <map>

#include "ir/support/limits.h"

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
      leaves.emplace_back(earlier == 0 ? stem : fmt::format("{}.{}", stem, earlier), value);
    }
  }

  NamedValues leaves;

 private:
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
