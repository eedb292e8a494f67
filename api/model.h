#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/module.h"
#include "ir/support/limits.h"

namespace relight {

struct BatchDims;
struct Modes;
struct Pass;

struct Options {
  /// 0 interprets the graphs as loaded, 1 optimizes them first, and 2 also compiles them.
  int opt_level = 2;
  /// 0 is one for each processor that the process may use.
  int threads = 0;
  /// The CPU, or a GPU: see docs/gpu.md.
  Device device;
  /// `f32`, or `bf16` or `int8` to let products with frozen weights round their operands to that. `tf32` lets a GPU
  /// round those of all Float products, and is `f32` on the CPU. `int8-weights` and `int4` keep the weights in groups
  /// of that width, and take exceptions for layers, as in `int4,head=f32`: see docs/precision.md.
  std::string precision = "f32";
  /// The operators that the archive's calls resolve to, if not the dispatcher's.
  const SchemaTable* schemas = nullptr;
  /// `host`, or another target of docs/export.md. If empty, the environment's `RELIGHT_ISA` decides, or else the host.
  /// With `keeps_listing` it may also be a GPU's, such as `sm_90`; the model then runs as at level 1.
  std::string instruction_set;
  /// Whether to keep the generated code for `Model::listing`.
  bool keeps_listing = false;
  /// May add, remove or reorder the passes that run on the model at levels 1 and 2.
  std::function<void(std::vector<Pass>&)> edit_pipeline;
  /// These are by default those that are in force on this thread.
  Limits limits = Limits::current();
};

/// The passes that run once on a model with these options.
std::vector<Pass> pipeline_for(const Options& options);

/// What an archive holds besides its module.
struct Metadata {
  int version = 0;
  std::vector<std::string> records;
  std::map<std::string, std::string> code;
  std::map<std::string, std::string> extra_files;
  std::map<std::string, std::vector<IValue>> traced_inputs;
};

/// What compiling has cost so far.
struct CompileStatistics {
  int64_t plans = 0;    ///< There is one for each region and each set of sizes that it has met.
  int64_t kernels = 0;  ///< Distinct pieces of machine code, whether compiled or read from the cache.
  double planning_seconds = 0;
  double codegen_seconds = 0;
  int64_t captures = 0;         ///< The templates of which the plans are instances.
  double instance_seconds = 0;  ///< The part of `planning_seconds` that went into making plans from templates.
};

/// The attributes that lead from the root to a submodule, and then the name of a method or attribute.
using MemberPath = std::vector<std::string>;

/// After the path of a method, these name the entries behind `Session::value_and_grad`, `jacobian` and `hessian`.
inline constexpr std::string_view gradient_entry = "<gradient>";
inline constexpr std::string_view jacobian_entry = "<jacobian>";
inline constexpr std::string_view hessian_entry = "<hessian>";

/// A model's weights and code. It is immutable, and any number of threads and `Session`s may share it.
class Model {
 public:
  /// Throws an `Error` of kind File, Unsupported or Usage. Once it returns, nothing done to the file matters.
  static std::shared_ptr<const Model> load(const std::filesystem::path& path, const Options& options = {});
  /// The model does not refer to `bytes`.
  static std::shared_ptr<const Model> load_bytes(std::string_view bytes, const Options& options = {});

  /// `inner_methods` are those of submodules that will be called from outside, besides the root's own.
  Model(Module module, std::shared_ptr<const Metadata> metadata, Options options,
        std::set<MemberPath> inner_methods = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  const Options& options() const { return options_; }
  const Metadata& metadata() const { return *metadata_; }
  /// The module as it was loaded, with the initial state.
  const Module& module() const { return module_; }
  /// The code that runs: `module`'s, after optimization at this level.
  const Module& optimized() const;
  CompileStatistics statistics() const;
  /// The code that was generated so far, as LLVM IR or as assembly. It needs `Options::keeps_listing`.
  std::string listing(bool as_assembly) const;

  /// Whether a method may write this attribute of an object in `module`. At level 0, any may be written.
  bool is_state(const Object& owner, size_t slot) const;
  bool has_state() const;
  /// The modes that a call of `entry`, a method of `optimized`, starts with.
  Modes modes_for(const Function& entry) const;

 private:
  friend class Session;
  friend class SessionState;
  struct Engine;

  /// The same code over other attribute values, or with one more method to call.
  std::shared_ptr<const Model> derive(std::shared_ptr<Object> self, const MemberPath& method = {}) const;
  /// Storages, and those that stand for them.
  using Copies = std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>>;
  /// `self` with its own copy, on `device`, of everything that is not a frozen weight. It uses the copies that are in
  /// `copies` already, and adds those that it makes.
  std::shared_ptr<Object> copy_state(const std::shared_ptr<Object>& self, Device device, Copies& copies) const;
  std::shared_ptr<Object> copy_state(const std::shared_ptr<Object>& self, Device device = {}) const;
  /// Returns null if the method is a submodule's that this model was not made for.
  const Function* find_entry(const MemberPath& method) const;
  /// Runs `entry` on the model's device. The result shares no memory with a frozen weight, and no container with the
  /// state.
  IValue call(const Function& entry, Args arguments) const;
  /// The same for `Session::vmap`, whose `dims` are for the first `positional` arguments after `self`.
  IValue call_on_batch(const Function& entry, Args arguments, size_t positional, const BatchDims& dims) const;
  /// Has `run` compute on the model's device.
  IValue on_device(Args arguments, const std::function<IValue(Args)>& run) const;
  IValue run(const Function& entry, Args inputs) const;

  Module module_;
  std::shared_ptr<const Metadata> metadata_;
  Options options_;
  std::set<MemberPath> inner_methods_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace relight
