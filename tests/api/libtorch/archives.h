#pragma once

#include <string>

/// The bytes of small archives.
namespace libtorch_test {

/// A module without attributes, whose `methods` are TorchScript as archives spell it.
std::string archive_of(const std::string& methods);

/// A module in training mode, with the extra file `note`, the attributes `calls` = 0 and `names` = ["a", "b"], the
/// buffer `total` = [0, 0], and the submodule `layer` with the parameter `weight` = [2, 3].
///
///     forward(x, scale=1.0)    gives layer(x) * scale, where layer(x) is x * x * weight
///     accumulate(x)            adds 1 to `calls` and x to `total`, and gives total * x
///     drop(x)                  applies a dropout of one half
std::string net_archive();

}  // namespace libtorch_test
