#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/types/qualified_name.h"
#include "ir/values/ivalue.h"

namespace relight {

struct CustomClass;

/// The type of a module or a script class. An interface has only methods, and an enumeration only members.
class ClassType : public Type {
 public:
  enum class Role : uint8_t { Plain, Parameter, Buffer };
  struct Attribute {
    std::string name;
    TypePtr type;
    Role role = Role::Plain;
  };
  struct Member {
    std::string name;
    IValue value;
  };

  ClassType(TypeKind kind, const QualifiedName& name, bool is_module) : Type(kind, name.str()), is_module_(is_module) {}
  /// A type of which only the name is known, as in IR text.
  static std::shared_ptr<ClassType> undefined(TypeKind kind, const QualifiedName& name);

  const ClassType* as_class() const override { return this; }
  bool is_implemented_by(const Type& type) const override;
  bool is_module() const { return is_module_; }
  bool is_defined() const { return is_defined_; }

  const std::vector<Attribute>& attributes() const { return attributes_; }
  std::optional<size_t> find_slot(std::string_view attribute) const;
  /// Throws if there is no such attribute.
  size_t slot(std::string_view attribute) const;
  void add_attribute(Attribute attribute);

  const std::vector<const Function*>& methods() const { return methods_; }
  const Function* find_method(std::string_view method) const;
  /// Throws if there is no such method.
  const Function& method(std::string_view method) const;
  /// Replaces a method of the same name.
  void set_method(const Function& method);

  /// A class's `Final` constants, or an enumeration's members.
  const std::vector<Member>& members() const { return members_; }
  std::optional<size_t> find_member(std::string_view member) const;
  /// Returns the member's index. A name that is already there keeps its value.
  size_t add_member(const std::string& member, IValue value);

  /// A type with the same name and contents, whose methods can be replaced.
  std::shared_ptr<ClassType> clone() const;

  /// It is null unless the class is written in C++.
  std::shared_ptr<const CustomClass> custom;

 private:
  bool is_module_;
  bool is_defined_ = true;
  std::vector<Attribute> attributes_;
  std::map<std::string, size_t, std::less<>> slots_;
  std::vector<const Function*> methods_;
  std::vector<Member> members_;
};

/// Calls `visit` on each attribute under `self` that is no module or script object, with a path such as `self.fc.bias`.
void for_each_attribute(const std::shared_ptr<Object>& self,
                        const std::function<void(const std::string& path, Object& owner, size_t slot)>& visit);

}  // namespace relight
