#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "frontend/pickle/container.h"
#include "ir/graph/module.h"

namespace relight {

/// The contents of a model's archive.
struct Archive {
  Module module;
  int version = 0;
  std::vector<std::string> records;                ///< The names of the zip file's members.
  std::map<std::string, std::string> code;         ///< By file name, as far as the module refers to it.
  std::map<std::string, std::string> extra_files;  ///< What the author attached.
  /// The arguments that each method was traced with, where the archive has them. Their tensors may lack data.
  std::map<std::string, std::vector<IValue>> traced_inputs;
};

/// Runs a method on `self` and its arguments.
using MethodRunner = std::function<void(const Function&, Args)>;

/// Reads a TorchScript archive, compiling its code against `schemas`. The result does not refer to `container`.
/// `run` runs `__setstate__`. Throws an `ErrorKind::File` error, or `ErrorKind::Unsupported`.
Archive read_archive(const Container& container, const SchemaTable& schemas, const MethodRunner& run);

}  // namespace relight
