#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/match_schema.h"

namespace relight::exported {

/// A builder that also writes calls, conversions and control flow.
class Emitter : public GraphBuilder {
 public:
  using Branch = std::function<Values(const Emitter&)>;
  /// Maps the number of a trip and the carried values to whether to go on, followed by the new carried values.
  using Trip = std::function<Values(const Emitter&, Value* number, const Values& carried)>;
  /// A piece of a message: text, or a value to print there.
  using Phrase = std::variant<std::string, Value*>;

  Emitter(const Block& block, const SchemaTable& schemas) : GraphBuilder(block), schemas_(&schemas) {}

  const SchemaTable& schemas() const { return *schemas_; }

  /// Calls the overload of `name` that fits. Returns its first result, or null if it has none.
  Value* call(std::string_view name, const Values& positional, std::vector<KeywordArgument> keywords = {}) const;
  /// A number, or a tensor of one element, as a bool, an int or a float. Any other `kind` leaves it as it is.
  Value* convert(Value* value, TypeKind kind) const;
  /// A list of the narrowest type that holds `items`.
  Value* list_of(const Values& items) const;
  /// The items of a list or a tuple, which have these types.
  Values unpack_as(Symbol kind, Value* sequence, const std::vector<TypePtr>& types) const;

  Values choose(Value* condition, const Branch& if_true, const Branch& if_false) const;
  Values loop(Value* most_trips, Value* starts, const Values& carried, const Trip& trip) const;

  /// Starts a branch that runs unless `condition` holds, and returns the emitter for it.
  Emitter unless(Value* condition) const;
  void raise(const std::vector<Phrase>& message, std::string_view exception = "ValueError") const;

 private:
  Emitter inside(const Block& block) const;

  const SchemaTable* schemas_;
};

/// The narrowest type that holds all of `types`, or `if_empty` if there are none.
TypePtr common_type(const std::vector<TypePtr>& types, TypeKind if_empty);
std::vector<TypePtr> types_of(const Values& values);

/// `name` as it can stand in code, with an underscore for each character that cannot.
std::string as_identifier(std::string name);

}  // namespace relight::exported
