#pragma once

#include <functional>

#include "api/session.h"

namespace relight {

/// Calls `visit` with `inputs` resized to those points of `ranges` that are likely to need templates of their own:
/// the ends of each range and a few sizes between them. The largest come first, since the template that they leave
/// serves most others.
///
/// Throws an `ErrorKind::Usage` error if a range is empty or names nothing that can be resized.
void for_each_sample(const Inputs& inputs, std::span<const SizeRange> ranges,
                     const std::function<void(const Inputs&)>& visit);

}  // namespace relight
