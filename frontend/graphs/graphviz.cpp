#include "frontend/graphs/graphviz.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>
#include <thread>

#include "ir/budget.h"
#include "ir/support/error.h"

namespace relight {

namespace {

/// The exit status of `child`. A layout can take hours, so the child is ended if the thread's budget runs out.
int wait_within_budget(pid_t child) {
  constexpr std::chrono::milliseconds poll_interval{5};
  int status = 0;
  try {
    for (; waitpid(child, &status, WNOHANG) == 0; checkpoint()) std::this_thread::sleep_for(poll_interval);
  } catch (...) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    throw;
  }
  return status;
}

}  // namespace

std::string render_svg(std::string_view dot) {
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;
  const File input(std::tmpfile(), std::fclose);
  const File output(std::tmpfile(), std::fclose);
  if (!input || !output || std::fwrite(dot.data(), 1, dot.size(), input.get()) != dot.size() ||
      std::fseek(input.get(), 0, SEEK_SET) != 0) {
    fail(ErrorKind::File, "cannot write a temporary file: {}", std::generic_category().message(errno));
  }

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, fileno(output.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int problem = posix_spawnp(&child, program.c_str(), &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (problem != 0)
    fail(ErrorKind::Unsupported, "SVG needs the program `dot` (Debian: graphviz); install it, or write a .dot file");
  if (wait_within_budget(child) != 0)
    fail(ErrorKind::Unsupported, "Graphviz could not lay out the graph; write a .dot file");

  std::string svg(lseek(fileno(output.get()), 0, SEEK_END), '\0');
  if (pread(fileno(output.get()), svg.data(), svg.size(), 0) != std::ssize(svg))
    fail(ErrorKind::File, "cannot read what Graphviz wrote");
  return svg;
}

}  // namespace relight
