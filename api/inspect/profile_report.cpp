#include "api/profile_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "frontend/files/valid_text.h"

namespace relight {
namespace {

using Json = nlohmann::ordered_json;
using Site = Profile::Site;

/// The samples that share a name, per call.
struct Row {
  void add(const Row& other) {
    runs += other.runs;
    seconds += other.seconds;
    flops += other.flops;
    bytes += other.bytes;
    counts.resize(other.counts.size());
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
  }
  double gigaflops() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }

  std::string name;
  std::string reason;
  std::string source;
  double runs = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::vector<double> counts;
};

struct Table {
  const char* key;
  const char* heading;
  bool is_of_fallbacks;
  const std::string& (*name_of)(const Site&);
};

constexpr std::array tables{
    Table{"kernels", "kernel", false, [](const Site& site) -> const std::string& { return site.kernel; }},
    Table{"operators", "operator", false, [](const Site& site) -> const std::string& { return site.operators[0]; }},
    Table{"modules", "module", false, [](const Site& site) -> const std::string& { return site.module; }},
    Table{"fallbacks", "fell back to the dispatcher", true,
          [](const Site& site) -> const std::string& { return site.operators[0]; }},
};

double share_of_one_call(const Profile& profile) {
  return 1 / std::max(static_cast<double>(profile.calls.size()), 1.0);
}

double call_seconds(const Profile& profile) {
  double seconds = 0;
  for (const Profile::Span& call : profile.calls) seconds += call.seconds;
  return seconds * share_of_one_call(profile);
}

double kernel_seconds(const Profile& profile) {
  double seconds = 0;
  for (const Profile::Sample& sample : profile.samples) seconds += sample.span.seconds;
  return seconds * share_of_one_call(profile);
}

/// The slowest first.
std::vector<Row> rows_of(const Profile& profile, const Table& table) {
  const double share = share_of_one_call(profile);
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;  // The name, the reason and its source.
  std::map<Key, Row> by_name;
  auto count = profile.counts.begin();
  for (const auto& [index, span] : profile.samples) {
    const Site& site = profile.sites[index];
    Row one{.runs = share, .seconds = share * span.seconds, .flops = share * site.flops, .bytes = share * site.bytes};
    while (one.counts.size() < profile.counters.size()) one.counts.push_back(share * static_cast<double>(*count++));
    if (!table.is_of_fallbacks) {
      by_name[{table.name_of(site), "", ""}].add(one);
    } else if (!site.fallback_reason.empty()) {
      by_name[{table.name_of(site), site.fallback_reason, site.fallback_source}].add(one);
    }
  }
  // What ends a region need not compute anything: it may be a branch, a loop or a print.
  for (const auto& [op, reason, source, times] : profile.handovers) {
    if (!table.is_of_fallbacks || times == 0) continue;
    by_name.try_emplace({op, reason, source}, Row{.runs = share * static_cast<double>(times),
                                                  .counts = std::vector<double>(profile.counters.size())});
  }
  std::vector<Row> rows;
  for (auto& [key, row] : by_name) {
    std::tie(row.name, row.reason, row.source) = key;
    rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  return rows;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string profile_tables(const Profile& profile, size_t most_rows, bool is_coloured) {
  const double total = call_seconds(profile);
  const auto percent = [&](double seconds) { return total > 0 ? 100 * seconds / total : 0; };
  std::string text = fmt::format("{:.3f} ms a call over {} calls, {:.1f}% of it in kernels and operators\n",
                                 1e3 * total, profile.calls.size(), percent(kernel_seconds(profile)));
  for (const std::string& note : profile.notes) text += fmt::format("note: {}\n", note);
  for (const Table& table : tables) {
    std::vector<Row> rows = rows_of(profile, table);
    if (rows.empty()) continue;
    if (rows.size() - 1 > most_rows) {
      Row rest{fmt::format("({} more)", rows.size() - most_rows)};
      for (; rows.size() > most_rows; rows.pop_back()) rest.add(rows.back());
      rows.push_back(rest);
    }
    std::string heading = fmt::format("{:>10} {:>6} {:>7} {:>8} {:>9}", "ms", "%", "runs", "GFLOP/s", "MB");
    for (const std::string& counter : profile.counters) heading += fmt::format(" {:>14}", counter);
    text += fmt::format("\n{}{}  {}{}\n", is_coloured ? "\033[1m" : "", heading, table.heading,
                        is_coloured ? "\033[0m" : "");
    for (const Row& row : rows) {
      text += fmt::format("{:10.4f} {:6.1f} {:7.6g} {:8.1f} {:9.3f}", 1e3 * row.seconds, percent(row.seconds), row.runs,
                          row.gigaflops(), row.bytes / 1e6);
      for (size_t i = 0; i < row.counts.size(); ++i)
        text += fmt::format(" {:{}.0f}", row.counts[i], std::max<size_t>(profile.counters[i].size(), 14));
      text +=
          fmt::format("  {}{}{}\n", with_valid_characters(row.name + (row.source.empty() ? "" : " at ") + row.source),
                      row.reason.empty() ? "" : ": ", row.reason);
    }
  }
  if (!profile.pins.empty()) text += "\nThese pin a size, so each other value of it costs a capture:\n";
  for (const auto& [op, source] : profile.pins)
    text += fmt::format("  {}\n", with_valid_characters(source.empty() ? op : fmt::format("{} at {}", op, source)));
  return text;
}

std::string profile_json(const Profile& profile) {
  Json report{{"calls", profile.calls.size()},
              {"call_ms", 1e3 * call_seconds(profile)},
              {"kernel_ms", 1e3 * kernel_seconds(profile)},
              {"notes", profile.notes},
              {"pins", Json::array()}};
  for (const auto& [op, source] : profile.pins) report["pins"].push_back({{"name", op}, {"source", source}});
  for (const Table& table : tables) {
    Json& list = report[table.key] = Json::array();
    for (const Row& row : rows_of(profile, table)) {
      Json& item = list.emplace_back(Json{{"name", row.name},
                                          {"ms", 1e3 * row.seconds},
                                          {"runs", row.runs},
                                          {"flops", row.flops},
                                          {"gflops_per_s", row.gigaflops()},
                                          {"bytes", row.bytes}});
      if (table.is_of_fallbacks) item.update({{"reason", row.reason}, {"source", row.source}});
      for (size_t i = 0; i < row.counts.size(); ++i) item["counters"][profile.counters[i]] = row.counts[i];
    }
  }
  return dump(report, 2);
}

std::string chrome_trace(const Profile& profile) {
  Json events = Json::array();
  const auto add = [&](const std::string& name, const char* category, Profile::Span span) -> Json& {
    return events.emplace_back(Json{{"name", name},
                                    {"cat", category},
                                    {"ph", "X"},
                                    {"ts", 1e6 * span.start},
                                    {"dur", 1e6 * span.seconds},
                                    {"pid", 1},
                                    {"tid", 1}});
  };
  for (const Profile::Span& call : profile.calls) add("call", "call", call);
  auto count = profile.counts.begin();
  for (const auto& [index, span] : profile.samples) {
    const Site& site = profile.sites[index];
    Json& details = add(site.kernel, site.is_compiled ? "kernel" : "operator", span)["args"];
    details = {{"operators", site.operators},     {"module", site.module}, {"stack", site.stack},
               {"input_types", site.input_types}, {"flops", site.flops},   {"bytes", site.bytes}};
    if (!site.fallback_reason.empty()) details["fallback"] = site.fallback_reason;
    for (const std::string& counter : profile.counters) details[counter] = *count++;
  }
  return dump({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}}, -1);
}

std::string folded_stacks(const Profile& profile) {
  std::vector<double> seconds_by_site(profile.sites.size());
  for (const auto& [index, span] : profile.samples) seconds_by_site[index] += span.seconds;
  std::map<std::string, double> seconds_by_stack;
  for (size_t index = 0; index < profile.sites.size(); ++index) {
    std::vector<std::string> frames = profile.sites[index].stack;
    frames.push_back(profile.sites[index].operators[0]);
    for (std::string& frame : frames) std::ranges::replace(frame = with_valid_characters(frame), ';', ',');
    if (seconds_by_site[index] > 0)
      seconds_by_stack[fmt::format("{}", fmt::join(frames, ";"))] += seconds_by_site[index];
  }
  std::string text;
  for (const auto& [stack, seconds] : seconds_by_stack)
    text += fmt::format("{} {}\n", stack, std::llround(1e9 * seconds));
  return text;
}

}  // namespace relight
