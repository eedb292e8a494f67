#pragma once

#include <memory>

#include "api/c/errors.h"
#include "ir/values/ivalue.h"

namespace relight::c {

// A `relight_value` is an `IValue` under another name, so the items of a container need no handles of their own.

inline const relight_value* wrap(const IValue& value) { return reinterpret_cast<const relight_value*>(&value); }

inline const IValue& unwrap(const relight_value* value, std::string_view name = "value") {
  return *reinterpret_cast<const IValue*>(required(value, name));
}

/// The body of a C function that gives the caller what `make` returns, as a value to free.
template <class Make>
relight_error* produce_value(relight_value** out, std::string_view name, const Make& make) noexcept {
  return produce(out, name,
                 [&] { return reinterpret_cast<relight_value*>(std::make_unique<IValue>(make()).release()); });
}

}  // namespace relight::c
