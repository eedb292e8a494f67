#include "backends/codegen/shared_library.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Program.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "backends/codegen/code_generator.h"
#include "ir/support/error.h"
#include "ir/support/os.h"

namespace relight {
namespace {

namespace fs = std::filesystem;

std::string find_lld() {
  for (const std::string& name : {fmt::format("ld.lld-{}", LLVM_VERSION_MAJOR), std::string("ld.lld")}) {
    if (const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(name)) return *program;
  }
  fail(ErrorKind::Unsupported, "linking a library needs ld.lld on the PATH; install the package lld");
}

/// Runs lld on files that have no names, so that nothing is left of them however the process ends.
class Linker {
 public:
  /// Returns a path by which lld, which inherits the new file, can open it.
  std::string add_file(std::string_view contents = {}) {
    FILE* const file = files_.emplace_back(std::tmpfile(), std::fclose).get();
    std::string path = file ? os::path_of(fileno(file)).string() : "";
    if (!file || !(std::ofstream(path, std::ios::binary) << contents << std::flush))
      fail(ErrorKind::File, "cannot write a temporary file: {}", std::generic_category().message(errno));
    return path;
  }

  /// lld writes to its standard output, since beside a named output it would make a temporary file of its own.
  void link(const std::vector<std::string>& inputs, const std::string& soname, const std::string& output) {
    std::vector<llvm::StringRef> words{program_, "-shared", "-Bsymbolic", "-z", "now", "-soname", soname, "-o", "-"};
    words.insert(words.end(), inputs.begin(), inputs.end());
    const std::string log = add_file();
    if (llvm::sys::ExecuteAndWait(program_, words, std::nullopt, {std::nullopt, output, log}) == 0) return;
    std::ostringstream messages;
    messages << std::ifstream(log).rdbuf();
    fail(ErrorKind::File, "cannot link {}: {} failed\n{}", soname, program_, messages.str());
  }

 private:
  std::string program_ = find_lld();
  std::vector<std::unique_ptr<FILE, int (*)(FILE*)>> files_;
};

std::string empty_object(const Machine& machine) {
  llvm::LLVMContext context;
  llvm::Module module("empty", context);
  return CodeGenerator(machine).object_file(module);
}

}  // namespace

void link_shared_library(std::string_view object, const Machine& machine, const std::string& soname,
                         const fs::path& output) {
  Linker linker;
  std::vector<std::string> inputs{linker.add_file(object)};
  // An empty library of the same name records a dependency, and ties no symbol to a version of the real one.
  const std::string nothing = linker.add_file(empty_object(machine));
  for (const std::string needed : {"libm.so.6", "libc.so.6"})
    linker.link({nothing}, needed, inputs.emplace_back(linker.add_file()));
  linker.link(inputs, soname, output);
}

}  // namespace relight
