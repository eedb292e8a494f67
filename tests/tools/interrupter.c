// Preloaded into the command. It raises the signal SIGNAL when the function SIGNAL_AT is called, and with
// NO_UNNAMED_FILES it stands for a file system that has none.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function)*)next(#function))

static void* next(const char* function) {
  const char* chosen = getenv("SIGNAL_AT");
  if (chosen && strcmp(chosen, function) == 0) raise(atoi(getenv("SIGNAL")));
  return dlsym(RTLD_NEXT, function);
}

int fsync(int file) { return NEXT(fsync)(file); }

int rename(const char* from, const char* to) { return NEXT(rename)(from, to); }

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const words[], char* const environment[]) {
  return NEXT(posix_spawn)(child, path, actions, attributes, words, environment);
}

int open(const char* path, int flags, ...) {
  const int is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_unnamed && getenv("NO_UNNAMED_FILES")) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = is_unnamed || (flags & O_CREAT) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return NEXT(open)(path, flags, mode);
}
