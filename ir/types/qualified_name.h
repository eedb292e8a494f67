#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace relight {

/// A dotted name, such as `__torch__.torch.nn.modules.linear.Linear`.
class QualifiedName {
 public:
  QualifiedName() = default;
  explicit QualifiedName(std::string dotted) : text_(std::move(dotted)) {}
  QualifiedName(const QualifiedName& prefix, std::string_view name) : text_(prefix.text_) {
    if (!text_.empty()) text_ += '.';
    text_ += name;
  }

  const std::string& str() const { return text_; }
  bool empty() const { return text_.empty(); }
  /// The last part.
  std::string name() const { return text_.substr(text_.rfind('.') + 1); }
  /// All but the last part.
  QualifiedName prefix() const {
    const size_t dot = text_.rfind('.');
    return QualifiedName(dot == std::string::npos ? "" : text_.substr(0, dot));
  }

  auto operator<=>(const QualifiedName&) const = default;

 private:
  std::string text_;
};

}  // namespace relight
