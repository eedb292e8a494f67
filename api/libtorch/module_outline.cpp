// The text of `Module::dump`.
#include <iostream>

#include "api/libtorch/include/script/module.h"

namespace torch::inline on_relight::jit {
namespace {

std::string section(const std::string& title, const std::string& body) {
  std::string text = title + " {\n";
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  return text + "}\n";
}

template <class Item>
std::string listing(const Members<Item>& members, bool shows_values) {
  std::string text;
  for (size_t i = 0; i < members.size(); ++i)
    text += members.name(i) + " = " + (shows_values ? c10::str(members.item(i).value) : "...") + "\n";
  return text;
}

}  // namespace

std::string Module::dump_to_str(bool shows_code, bool shows_attributes, bool shows_parameters) const {
  std::string methods;
  for (const Method& method : get_methods())
    methods += section("method " + method.name(), shows_code ? method.graph()->toString() : "");
  std::string submodules;
  for (const Module& part : children()) submodules += part.dump_to_str(shows_code, shows_attributes, shows_parameters);
  return section("module " + type()->name()->qualifiedName(),
                 section("parameters", listing(named_parameters(false), shows_parameters)) +
                     section("attributes", listing(named_attributes(false), shows_attributes)) +
                     section("methods", methods) + section("submodules", submodules));
}

void Module::dump(bool shows_code, bool shows_attributes, bool shows_parameters) const {
  std::cout << dump_to_str(shows_code, shows_attributes, shows_parameters) << '\n';
}

}  // namespace torch::inline on_relight::jit
