#include "ir/schema/scanner.h"

#include <cctype>
#include <charconv>

#include "ir/support/limits.h"
#include "ir/values/class_type.h"

namespace relight {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view escape_letters = "abfnrtv";
constexpr std::string_view escaped_characters = "\a\b\f\n\r\t\v";

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.'; }

const std::map<std::string_view, TypePtr>& simple_types() {
  static const auto types = [] {
    std::map<std::string_view, TypePtr> all;
    for (int kind = 0; kind <= static_cast<int>(TypeKind::Tensor); ++kind) {
      const TypePtr& type = Type::of(static_cast<TypeKind>(kind));
      all[type->name()] = type;
    }
    for (const char* name : {"SymInt", "ScalarType", "Layout", "MemoryFormat", "QScheme", "DeviceIndex"}) {
      all[name] = Type::named(TypeKind::Int, name);
    }
    all["SymBool"] = Type::named(TypeKind::Bool, "SymBool");
    return all;
  }();
  return types;
}

/// The alternative of an Optional or a Union that is of `kind`, or `type` itself.
const Type& narrowed(const Type& type, TypeKind kind) {
  if (type.is(TypeKind::Optional) || type.is(TypeKind::Union)) {
    for (const TypePtr& part : type.parts()) {
      if (part->is(kind)) return *part;
    }
  }
  return type;
}

const TypePtr& part_or_any(const Type& type, size_t index) {
  return index < type.parts().size() ? type.parts()[index] : Type::of(TypeKind::Any);
}

}  // namespace

Scanner::Scanner(std::shared_ptr<const Source> source) : source_(std::move(source)), text_(source_->text) {
  if (text_.starts_with(byte_order_mark)) position_ = byte_order_mark.size();
}

char Scanner::peek() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    if (c == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (std::isspace(static_cast<unsigned char>(c)) != 0) {
      ++position_;
    } else {
      return c;
    }
  }
  return '\0';
}

bool Scanner::looks_at(std::string_view token) {
  peek();
  const std::string_view rest = text_.substr(position_);
  const bool splits_a_word = rest.size() > token.size() && token.back() != '.' && is_word_character(token.back()) &&
                             is_word_character(rest[token.size()]);
  return rest.starts_with(token) && !splits_a_word;
}

bool Scanner::accept(std::string_view token) {
  if (!looks_at(token)) return false;
  position_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail(fmt::format("expected '{}'", token));
}

std::string_view Scanner::word() {
  if (!is_word_character(peek())) fail("expected a name");
  const size_t begin = position_;
  while (position_ < text_.size() && is_word_character(text_[position_])) ++position_;
  return text_.substr(begin, position_ - begin);
}

void Scanner::items_until(std::string_view close, const std::function<void()>& item) {
  const Nested nested;
  while (!accept(close)) {
    item();
    if (!looks_at(close) && !accept(",")) fail(fmt::format("expected ',' or '{}'", close));
  }
}

SourceRange Scanner::here() {
  peek();
  return {source_, static_cast<uint32_t>(position_), static_cast<uint32_t>(position_ + 1)};
}

void Scanner::fail(std::string message) { fail_at(here(), std::move(message)); }

Dims Scanner::ints_until(std::string_view close) {
  Dims ints;
  items_until(close, [&] { ints.push_back(number().to_int()); });
  return ints;
}

TypePtr Scanner::tensor_type(DType dtype) {
  Dims sizes;
  std::optional<Dims> strides;
  expect("(");
  items_until(")", [&] {
    if (accept("strides")) {
      expect("=");
      expect("[");
      strides = ints_until("]");
    } else {
      sizes.push_back(number().to_int());
    }
  });
  if (strides && strides->size() != sizes.size()) fail("the tensor type needs one stride for each size");
  const Geometry geometry = strides ? Geometry{.sizes = sizes, .strides = *strides} : Geometry::contiguous(sizes);
  Tensor::meta(dtype, geometry);  // Throws unless a tensor can have it.
  return Type::tensor(dtype, geometry);
}

TypePtr Scanner::named_type(TypeKind kind, std::string_view name) {
  if (kind == TypeKind::Function) return Type::named(kind, std::string(name));
  TypePtr& type = named_types_[std::string(name)];
  if (!type) type = ClassType::undefined(kind, QualifiedName(std::string(name)));
  return type;
}

TypePtr Scanner::base_type(const std::function<TypePtr()>& part) {
  const auto composed = [&](TypeKind kind, size_t count) {
    std::vector<TypePtr> parts;
    items_until(")", [&] { parts.push_back(part()); });
    if (count != 0 && parts.size() != count) fail(fmt::format("expected {} types in the brackets", count));
    return Type::composed(kind, std::move(parts));
  };
  const auto in_angles = [&](TypeKind kind) {
    TypePtr type = named_type(kind, word());
    expect(">");
    return type;
  };
  if (accept("(")) return composed(TypeKind::Tuple, 0);
  if (accept("Dict(")) return composed(TypeKind::Dict, 2);
  if (accept("Union(")) return composed(TypeKind::Union, 0);
  if (accept("Future(")) return composed(TypeKind::Future, 1);
  for (const std::string wrapper : {"Await(", "RRef("}) {
    if (!accept(wrapper)) continue;
    return Type::named(TypeKind::Opaque, wrapper + to_string(*composed(TypeKind::Future, 1)->element()) + ")");
  }
  if (accept("Interface<")) return in_angles(TypeKind::Interface);
  if (accept("Enum<")) return in_angles(TypeKind::Enum);
  if (accept("Function<")) return in_angles(TypeKind::Function);

  const std::string_view name = word();
  if (const auto simple = simple_types().find(name); simple != simple_types().end()) return simple->second;
  if (name.find('.') != std::string_view::npos) return named_type(TypeKind::Class, name);
  if (const std::optional<DType> dtype = dtype_from_name(name)) return tensor_type(*dtype);
  return Type::named(std::islower(static_cast<unsigned char>(name[0])) != 0 ? TypeKind::Variable : TypeKind::Opaque,
                     std::string(name));
}

TypePtr Scanner::type() {
  TypePtr result = base_type([this] { return type(); });
  while (true) {
    if (accept("[]")) {
      result = Type::list(result);
    } else if (accept("?")) {
      result = Type::optional(result);
    } else {
      return result;
    }
  }
}

Scalar Scanner::number() {
  peek();
  const char* const begin = text_.begin() + position_;
  double real = 0;
  int64_t integer = 0;
  const std::from_chars_result as_real = std::from_chars(begin, text_.end(), real);
  const std::from_chars_result as_integer = std::from_chars(begin, text_.end(), integer);
  if (as_real.ec != std::errc()) fail("expected a number");
  position_ += as_real.ptr - begin;

  const std::string_view rest = text_.substr(position_);
  double imaginary = 0;
  if (rest.starts_with('+') || rest.starts_with('-')) {
    const char* const end = std::from_chars(rest.begin() + (rest[0] == '+' ? 1 : 0), rest.end(), imaginary).ptr;
    position_ += end - rest.begin();
    expect("j");
    return Complex(real, imaginary);
  }
  return as_integer.ec == std::errc() && as_integer.ptr == as_real.ptr ? Scalar(integer) : Scalar(real);
}

std::string Scanner::string() {
  const char quote = peek();
  if (quote != '"' && quote != '\'') fail("expected a string");
  std::string result;
  for (size_t at = position_ + 1; at < text_.size(); ++at) {
    char c = text_[at];
    if (c == quote) {
      position_ = at + 1;
      return result;
    }
    if (c == '\\' && at + 1 < text_.size()) {
      c = text_[++at];
      const bool is_octal = c >= '0' && c <= '7';
      if (const size_t escape = escape_letters.find(c); escape != std::string_view::npos) {
        c = escaped_characters[escape];
      } else if (c == 'x' || is_octal) {
        const std::string_view digits = is_octal ? text_.substr(at, 3) : text_.substr(at + 1, 2);
        unsigned char byte = 0;
        at = std::from_chars(digits.begin(), digits.end(), byte, is_octal ? 8 : 16).ptr - text_.begin() - 1;
        c = static_cast<char>(byte);
      }
    }
    result += c;
  }
  fail("the string does not end");
}

IValue Scanner::tensor_literal() {
  const Nested nested;
  const TypePtr shape = type();
  if (!shape->is_shaped()) fail("expected a value");
  expect("{");
  if (accept("...")) {
    expect("}");
    return Tensor::meta(shape->dtype(), shape->geometry());
  }
  const Tensor tensor = Tensor::empty(shape->dtype(), shape->geometry());
  for_each_element(tensor, [&](std::byte* element) {
    peek();
    const char* const begin = text_.begin() + position_;
    Scalar value = literal(*Type::of(TypeKind::Number)).to_scalar();
    // `number` takes an integer beyond Long for a float, which has fewer digits.
    uint64_t digits = 0;
    const std::from_chars_result read = std::from_chars(begin, text_.end(), digits);
    if (tensor.dtype() == DType::UInt64 && read.ec == std::errc() && read.ptr == text_.begin() + position_)
      value = digits;
    value.store(element, tensor.dtype());
    accept(",");
  });
  expect("}");
  return tensor;
}

IValue Scanner::literal(const Type& type) {
  if (accept("None")) return {};
  if (accept("True")) return true;
  if (accept("False")) return false;
  if (accept("device(")) {
    const Device device = Device::parse(string());
    expect(")");
    return device;
  }
  if (accept("[")) {
    const IValue list = IValue::list(part_or_any(narrowed(type, TypeKind::List), 0));
    items_until("]", [&] { list.to_list().items.push_back(literal(*list.to_list().element_type)); });
    return list;
  }
  if (accept("(")) {
    std::vector<IValue> items;
    items_until(")", [&] { items.push_back(literal(*part_or_any(narrowed(type, TypeKind::Tuple), items.size()))); });
    return IValue::tuple(std::move(items));
  }
  if (accept("{")) {
    const Type& shape = narrowed(type, TypeKind::Dict);
    auto dict = std::make_shared<Dict>(part_or_any(shape, 0), part_or_any(shape, 1));
    items_until("}", [&] {
      const IValue key = literal(*dict->key_type);
      expect(":");
      dict->set(key, literal(*dict->value_type));
    });
    return dict;
  }
  if (peek() == '"' || peek() == '\'') return string();
  if (std::isupper(static_cast<unsigned char>(peek())) != 0) return tensor_literal();
  if (accept("enum(")) {
    const Nested nested;
    const auto shape = std::static_pointer_cast<const ClassType>(named_type(TypeKind::Enum, word()));
    if (!shape->is(TypeKind::Enum)) fail("expected the name of an enumeration");
    expect(",");
    const std::string name = string();
    expect(",");
    const size_t index = std::const_pointer_cast<ClassType>(shape)->add_member(name, literal(*Type::of(TypeKind::Any)));
    expect(")");
    return EnumValue{shape, index};
  }
  const Scalar value = number();
  if (type.is(TypeKind::Bool)) return value.to_bool();
  return narrowed(type, TypeKind::Float).is(TypeKind::Float) && !type.is(TypeKind::Union) ? value.to_double()
                                                                                          : IValue(value);
}

}  // namespace relight
