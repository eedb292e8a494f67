#include "ir/types/symbol.h"

#include <mutex>
#include <set>

namespace relight {
namespace {

const std::string* intern(std::string_view text) {
  static std::mutex mutex;
  static auto* const table = new std::set<std::string, std::less<>>;  // Never freed: symbols outlive other statics.
  const std::scoped_lock lock(mutex);
  const auto found = table->find(text);
  return found != table->end() ? &*found : &*table->emplace(text).first;
}

}  // namespace

Symbol::Symbol(std::string_view qualified) noexcept : text_(intern(qualified)) {}

Symbol Symbol::in(std::string_view space, std::string_view name) { return Symbol(fmt::format("{}::{}", space, name)); }

std::string_view Symbol::space() const { return std::string_view(*text_).substr(0, text_->find("::")); }

std::string_view Symbol::name() const {
  const size_t split = text_->find("::");
  return std::string_view(*text_).substr(split == std::string::npos ? 0 : split + 2);
}

const Symbol prim::param("prim::Param");
const Symbol prim::return_("prim::Return");
const Symbol prim::constant("prim::Constant");
const Symbol prim::uninitialized("prim::Uninitialized");
const Symbol prim::if_("prim::If");
const Symbol prim::loop("prim::Loop");
const Symbol prim::list_construct("prim::ListConstruct");
const Symbol prim::list_unpack("prim::ListUnpack");
const Symbol prim::tuple_construct("prim::TupleConstruct");
const Symbol prim::tuple_unpack("prim::TupleUnpack");
const Symbol prim::tuple_index("prim::TupleIndex");
const Symbol prim::dict_construct("prim::DictConstruct");
const Symbol prim::create_object("prim::CreateObject");
const Symbol prim::get_attr("prim::GetAttr");
const Symbol prim::set_attr("prim::SetAttr");
const Symbol prim::container_index("prim::ModuleContainerIndex");
const Symbol prim::call_function("prim::CallFunction");
const Symbol prim::call_method("prim::CallMethod");
const Symbol prim::unchecked_cast("prim::unchecked_cast");
const Symbol prim::isinstance("prim::isinstance");
const Symbol prim::view("prim::View");
const Symbol prim::overwrite("prim::Overwrite");
const Symbol prim::check("prim::Check");
const Symbol prim::empty("prim::Empty");
const Symbol prim::kernel("prim::Kernel");
const Symbol prim::recurrence("prim::Recurrence");

const Symbol attr::arena_offsets("attr::arena_offsets");
const Symbol attr::body("attr::body");
const Symbol attr::in_place("attr::in_place");
const Symbol attr::keywords("attr::keywords");
const Symbol attr::name("attr::name");
const Symbol attr::offset("attr::offset");
const Symbol attr::reason("attr::reason");
const Symbol attr::strides("attr::strides");
const Symbol attr::type("attr::type");
const Symbol attr::value("attr::value");
const Symbol attr::with("attr::with");
const Symbol attr::written("attr::written");

}  // namespace relight
