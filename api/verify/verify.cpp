#include "api/verify/verify.h"

#include "api/isolate.h"
#include "api/verify/check_lowering.h"
#include "api/verify/find_wrong_node.h"
#include "backends/cpu/cpu_target.h"
#include "passes/lowering/lower_region.h"
#include "runtime/ops/random/random.h"
#include "runtime/plan/observer.h"

namespace relight {
namespace {

constexpr int calls_in_a_row = 2;

struct Outcome {
  IValue result;
  IValue arguments;  ///< The arguments as the call left them.
  std::optional<Error> error;
};
using Outcomes = std::vector<Outcome>;

/// Makes the passes of `pipeline` do nothing once `limit` of them have run, and notes the names of those that did.
void limit_passes(Pipeline& pipeline, size_t limit, std::vector<std::string>& names) {
  for (Pass& pass : pipeline) {
    limit_passes(pass.group, limit, names);
    if (!pass.run) continue;
    pass.run = [run = pass.run, name = pass.name, limit, &names](const Unit& unit) {
      if (names.size() >= limit) return false;
      names.push_back(name);
      return run(unit);
    };
  }
}

/// Checks each region that is captured while it lives, until one has a fault.
class RegionChecker : public Observer {
 public:
  RegionChecker(const Options& options, Tolerance tolerance)
      : tolerance_(tolerance),
        workspace_(options.threads),
        target_(Machine::preferred(options.instruction_set), workspace_, CodeCache(CodeCache::default_folder())) {}

  void on_capture(const Graph& region, Args references) override {
    std::vector<Tensor> inputs;
    for (const IValue& reference : references) {
      if (reference.is_dense_tensor()) inputs.push_back(reference.to_tensor());
    }
    try {
      if (!fault) fault = check_lowering(region, inputs, lowering_pipeline(target_), target_, workspace_, tolerance_);
    } catch (const NeedsData&) {  // NOLINT(bugprone-empty-catch): the region will be interpreted.
    }
  }

  std::optional<Fault> fault;

 private:
  Tolerance tolerance_;
  Workspace workspace_;
  CpuTarget target_;
};

class Verifier {
 public:
  explicit Verifier(const Verification& task) : task_(task), expected_(outcomes_of(*session_on_cpu(0))) {}

  std::optional<Mismatch> run() {
    Session session(task_.load(task_.options));
    const std::optional<std::string> difference = difference_in(session);
    if (!difference && expected_[0].error) throw Error(*expected_[0].error);
    if (!difference) return std::nullopt;
    const bool is_on_gpu = task_.options.device.type == DeviceType::CUDA;
    if (is_on_gpu && !difference_in(*session_on_cpu(task_.options.opt_level))) return Mismatch{*difference, {"cuda"}};
    return Mismatch{*difference, difference_in(*interpreted_after(SIZE_MAX)) ? bisect_passes() : check_regions()};
  }

 private:
  std::unique_ptr<Session> session_on_cpu(int level) const {
    Options options = task_.options;
    options.opt_level = level;
    options.device = {};
    return std::make_unique<Session>(task_.load(options));
  }

  /// Loads the model with only the first `count` runs of the passes, whose names it leaves in `passes_`.
  std::unique_ptr<Session> interpreted_after(size_t count) {
    Options options = task_.options;
    options.opt_level = 1;
    options.device = {};
    options.edit_pipeline = [this, count](Pipeline& pipeline) {
      passes_.clear();
      limit_passes(pipeline = pipeline_for(task_.options), count, passes_);
    };
    return std::make_unique<Session>(task_.load(options));
  }

  Outcomes outcomes_of(Session& session) const {
    Outcomes outcomes(calls_in_a_row);
    manual_seed(task_.seed);
    for (Outcome& outcome : outcomes) {
      const Inputs inputs = isolate(task_.inputs);
      try {
        outcome.result = isolate(session.call(task_.method, inputs));
      } catch (const Error& error) {
        outcome.error = error;
      }
      outcome.arguments = as_tuple(inputs);
    }
    return outcomes;
  }

  std::optional<std::string> difference_in(Session& session) const {
    const Outcomes outcomes = outcomes_of(session);
    for (size_t call = 0; call < outcomes.size(); ++call) {
      const Outcome& actual = outcomes[call];
      const Outcome& expected = expected_[call];
      const std::string prefix = call == 0 ? "" : "in the second call, ";
      if (actual.error.has_value() != expected.error.has_value()) {
        return fmt::format("{}only level {} fails: {}", prefix, actual.error ? task_.options.opt_level : 0,
                           (actual.error ? actual : expected).error->message());
      }
      if (auto found = find_difference(actual.result, expected.result, prefix + "result", task_.tolerance))
        return found;
      if (auto found = find_difference(actual.arguments, expected.arguments, prefix + "arguments", task_.tolerance))
        return found;
    }
    return std::nullopt;
  }

  /// `passes_` holds all the runs, after which the model is wrong.
  Fault bisect_passes() {
    const std::vector<std::string> passes = passes_;
    size_t right = 0;
    size_t wrong = passes.size();
    while (wrong - right > 1) {
      const size_t middle = (right + wrong) / 2;
      (difference_in(*interpreted_after(middle)) ? wrong : right) = middle;
    }
    if (wrong == 0) return {"none"};  // The model differs from itself, as one that reads uninitialized memory does.
    const std::unique_ptr<Session> before = interpreted_after(right);
    const std::unique_ptr<Session> after = interpreted_after(wrong);
    return {passes[right],
            find_wrong_node([&] { outcomes_of(*before); }, [&] { outcomes_of(*after); }, task_.tolerance)};
  }

  Fault check_regions() const {
    const std::unique_ptr<Session> session = session_on_cpu(task_.options.opt_level);
    RegionChecker checker(task_.options, task_.tolerance);
    outcomes_of(*session);
    return checker.fault.value_or(Fault{"capture"});
  }

  const Verification& task_;
  Outcomes expected_;
  std::vector<std::string> passes_;
};

}  // namespace

std::optional<Mismatch> verify(const Verification& verification) { return Verifier(verification).run(); }

}  // namespace relight
