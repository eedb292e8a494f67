#include "tools/cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace relight::cli {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_terminal(FILE* stream) { return isatty(fileno(stream)) != 0 && variable("TERM") != "dumb"; }

void tick(const std::stop_token& stop, const std::string& activity) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  size_t width = 0;
  for (int seconds = 1; !timer.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); });
       ++seconds) {
    const std::string line = fmt::format("{}... {} s", activity, seconds);
    width = line.size();
    std::fputs(("\r" + line).c_str(), stderr);
  }
  if (width > 0) std::fputs(fmt::format("\r{:{}}\r", "", width).c_str(), stderr);
}

}  // namespace

bool has_colour(FILE* stream) { return is_terminal(stream) && variable("NO_COLOR").empty(); }

std::string styled(std::string_view text, Style style, FILE* stream) {
  constexpr std::array codes{"1", "1;32", "1;31"};
  return has_colour(stream) ? fmt::format("\033[{}m{}\033[0m", codes[static_cast<size_t>(style)], text)
                            : std::string(text);
}

Progress::Progress(std::string activity) {
  if (is_terminal(stderr)) ticker_ = std::jthread(tick, std::move(activity));
}

}  // namespace relight::cli
