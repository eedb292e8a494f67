#include "runtime/capture/region_template.h"

#include "ir/sizes/size_tape.h"

namespace relight {
namespace {

/// Observers evaluate the graph, which needs plain sizes.
void show_to(Observer& observer, const RegionCall& call) {
  const std::variant<CapturedRegion, RegionEnd> outcome = capture_region(call);
  if (const auto* plain = std::get_if<CapturedRegion>(&outcome)) observer.on_capture(*plain->graph, call.references);
}

Planned plan_region(const RegionCall& call, const std::shared_ptr<SizeTape>& tape, std::span<const int64_t> sizes,
                    RegionCompiler& compiler) {
  const auto start = std::chrono::steady_clock::now();
  std::variant<CapturedRegion, RegionEnd> outcome = capture_region(call, tape);
  if (const auto* end = std::get_if<RegionEnd>(&outcome)) return *end;
  auto& [graph, written, write_back, computes] = std::get<CapturedRegion>(outcome);
  const JitNode* const first = call.region.instructions.front().node;
  if (!computes) return Fallback{nullptr, first};
  const auto capture_time = std::chrono::steady_clock::now() - start;

  if (Observer* observer = Observer::current())
    tape ? show_to(*observer, call) : observer->on_capture(*graph, call.references);
  auto [plans, reason] = compiler.compile(*graph, std::move(written), capture_time);
  if (!plans) return Fallback{reason, first};
  const auto made = std::make_shared<const RegionTemplate>(
      RegionTemplate{tape, tape ? tape->finish() : SizeProgram(), std::move(plans), std::move(write_back)});
  std::optional<SizeValues> values = made->guards.run(sizes);
  if (!values) fail("arithmetic on variable sizes overflows");
  return TemplateMatch{made, std::move(*values)};
}

}  // namespace

RegionPlan::RegionPlan(TemplateMatch match)
    : source(std::move(match.source)),
      write_back(source->write_back.with(match.values)),
      plan(source->plans->instance(std::move(match.values))) {}

bool RegionPlan::run(Args references, Plan::Results& storages) const {
  boost::container::small_vector<const Tensor*, 12> tensors;
  for (const IValue& reference : references) {
    if (reference.is_dense_tensor()) tensors.push_back(&reference.to_tensor());
  }
  return plan->run({tensors.data(), tensors.size()}, storages);
}

Planned plan_plain_sizes(const RegionCall& call, RegionCompiler& compiler) {
  return plan_region(call, nullptr, {}, compiler);
}

std::optional<Planned> plan_variable_sizes(const RegionCall& call, std::span<const int64_t> sizes,
                                           RegionCompiler& compiler) {
  try {
    Planned planned = plan_region(call, std::make_shared<SizeTape>(sizes), sizes, compiler);
    const auto* fallback = std::get_if<Fallback>(&planned);
    return fallback && fallback->reason ? std::nullopt : std::optional(std::move(planned));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace relight
