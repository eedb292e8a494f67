// Prints how often the library `net` asks for memory. The program's definitions come before those of the C library.

#include <stddef.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include "net.h"

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static int allocations;

static void* counted(void* memory) {
  ++allocations;
  return memory;
}

void* malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) { return counted(__libc_realloc(memory, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) { return counted(__libc_memalign(alignment, bytes)); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) {
  return !(*memory = aligned_alloc(alignment, bytes));
}
void* mmap(void* start, size_t bytes, int protection, int flags, int file, off_t offset) {
  return counted((void*)syscall(SYS_mmap, start, bytes, protection, flags, file, offset));
}

int main(void) {
  static float pictures[NET_FORWARD_INPUT0_COUNT];
  static int64_t digits[NET_FORWARD_OUTPUT0_COUNT];
  static float confidences[NET_FORWARD_OUTPUT1_COUNT];

  const int before = allocations;
  net_state* state = net_create();
  const int created = allocations;
  for (int call = 0; call < 10; ++call) {
    if (net_forward(state, pictures, digits, confidences) != NET_OK) return 1;
    net_reset(state);
  }
  printf("create: %d calls: %d\n", created - before, allocations - created);
  net_free(state);
  return 0;
}
