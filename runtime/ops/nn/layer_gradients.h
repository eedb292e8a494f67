#pragma once

#include <string>

#include "runtime/dispatch/library.h"

namespace relight {

/// How PyTorch lays out the gradient of an image.
enum class GradientLayout : uint8_t {
  Contiguous,
  Inherited,  ///< Channels-last if the input is, or without an input, if the gradient of the result is.
};

/// Defines a backward operator as the gradient that `forward` gives to its first argument.
///
/// The first argument of `schema` is the gradient of the result. The others go to `forward` by their names. If the
/// input is not among them, `forward` must be linear, and `input_size` gives its sizes.
void define_backward(Library& library, const std::string& schema, const std::string& forward,
                     GradientLayout layout = GradientLayout::Contiguous);

}  // namespace relight
