#pragma once

#include "scalar_type.h"

// Each calls the lambda that is its last argument, with `scalar_t` as the C++ type of `type`. Those with `AND` in
// their names first take one, two or three more element types.
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(::c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(first, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(first, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND2(first, second, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name,                                        \
                     AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) RELIGHT_TWO_CASES(first, second, __VA_ARGS__))
#define AT_DISPATCH_INTEGRAL_TYPES(type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES(type, name, ...) AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_ALL_TYPES(__VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES_AND(first, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_ALL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(first, __VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES_AND2(first, second, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_ALL_TYPES(__VA_ARGS__) RELIGHT_TWO_CASES(first, second, __VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES_AND3(first, second, third, type, name, ...)                                  \
  AT_DISPATCH_SWITCH(type, name,                                                                           \
                     AT_DISPATCH_CASE_ALL_TYPES(__VA_ARGS__) RELIGHT_TWO_CASES(first, second, __VA_ARGS__) \
                         AT_DISPATCH_CASE(third, __VA_ARGS__))
#define AT_DISPATCH_COMPLEX_TYPES(type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, AT_DISPATCH_CASE_COMPLEX_TYPES(__VA_ARGS__))
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(...) \
  AT_DISPATCH_FLOATING_TYPES_AND2(::c10::kComplexFloat, ::c10::kComplexDouble, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX(...) \
  AT_DISPATCH_ALL_TYPES_AND2(::c10::kComplexFloat, ::c10::kComplexDouble, __VA_ARGS__)
/// It names the type `index_t`.
#define AT_DISPATCH_INDEX_TYPES(type, name, ...)                          \
  AT_DISPATCH_SWITCH(type, name,                                          \
                     RELIGHT_TYPE_CASE(::c10::kInt, index_t, __VA_ARGS__) \
                         RELIGHT_TYPE_CASE(::c10::kLong, index_t, __VA_ARGS__))

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) RELIGHT_TWO_CASES(::c10::kFloat, ::c10::kDouble, __VA_ARGS__)
#define AT_DISPATCH_CASE_COMPLEX_TYPES(...) RELIGHT_TWO_CASES(::c10::kComplexFloat, ::c10::kComplexDouble, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                 \
  RELIGHT_TWO_CASES(::c10::kByte, ::c10::kChar, __VA_ARGS__) \
  RELIGHT_TWO_CASES(::c10::kShort, ::c10::kInt, __VA_ARGS__) AT_DISPATCH_CASE(::c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)
#define RELIGHT_TWO_CASES(first, second, ...) AT_DISPATCH_CASE(first, __VA_ARGS__) AT_DISPATCH_CASE(second, __VA_ARGS__)
#define AT_DISPATCH_CASE(type, ...) RELIGHT_TYPE_CASE(type, scalar_t, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `alias` is being declared.
#define RELIGHT_TYPE_CASE(type, alias, ...)                                 \
  case type: {                                                              \
    using alias [[maybe_unused]] = ::c10::impl::ScalarTypeToCPPTypeT<type>; \
    return __VA_ARGS__();                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define AT_DISPATCH_SWITCH(type, name, ...)                                                                        \
  [&] {                                                                                                            \
    switch (const ::c10::ScalarType dispatched_type = (type)) {                                                    \
      __VA_ARGS__                                                                                                  \
      default:                                                                                                     \
        throw ::c10::NotImplementedError(::c10::str('"', name, "\" not implemented for '", dispatched_type, "'")); \
    }                                                                                                              \
  }()
