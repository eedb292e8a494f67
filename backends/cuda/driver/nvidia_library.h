#pragma once

#include <memory>
#include <string>
#include <vector>

namespace relight::cuda {

/// An object of the driver's or of a library's, such as a stream or a descriptor.
using Handle = void*;
/// One that is destroyed with its last copy.
using OwnedHandle = std::shared_ptr<void>;

/// Where a library may be.
struct LibraryFiles {
  std::string title;
  std::vector<const char*> names;  ///< The best comes first.
  std::string remedy;              ///< It ends the message if none will do.
  /// Where the name does not tell for which CUDA a file is built, the function that does.
  const char* version_function = nullptr;
  int newest_major_version = 0;
};

/// A shared library of NVIDIA's, opened at run time and never closed. A subclass lists the functions that it needs, so
/// that building Relight needs none of NVIDIA's headers.
class NvidiaLibrary {
 public:
  NvidiaLibrary(const NvidiaLibrary&) = delete;
  NvidiaLibrary& operator=(const NvidiaLibrary&) = delete;
  virtual ~NvidiaLibrary() = default;

  static constexpr int not_initialized = 3;

  /// Whether this process was forked after the driver had started. No function is called then, and all fail.
  static bool is_forked();
  /// Throws an `ErrorKind::Unsupported` error in that case.
  static void refuse_if_forked();

  /// A function that returns a status, which is zero on success.
  template <class... Args>
  class Function {
   public:
    Function(const NvidiaLibrary& library, const char* name)
        : library_(library), name_(name), address_(reinterpret_cast<int (*)(Args...)>(library.symbol(name))) {}

    const char* name() const { return name_; }
    int status(Args... args) const { return is_forked() ? not_initialized : address_(args...); }
    /// These throw on a failure.
    void operator()(Args... args) const { require(status(args...)); }
    void require(int outcome) const {
      if (outcome != 0) library_.report(name_, outcome);
    }

   private:
    const NvidiaLibrary& library_;
    const char* name_;
    int (*address_)(Args...);
  };

  /// Calls `create`, whose first parameter receives a handle, and has `destroy` free that.
  template <class... Args>
  static OwnedHandle own(const Function<Handle*, Args...>& create, const Function<Handle>& destroy,
                         std::type_identity_t<Args>... args) {
    Handle handle = nullptr;
    create(&handle, args...);
    return {handle, [&destroy](Handle spent) { destroy.status(spent); }};
  }

 protected:
  /// Opens the first file that the process has loaded already, or else the first that the loader finds. Throws an
  /// `ErrorKind::Unsupported` error if there is none that the driver can run.
  explicit NvidiaLibrary(LibraryFiles files);

  static void watch_for_forks();

  /// Throws likewise if the library is too old to have it.
  void* symbol(const char* name) const;
  virtual const char* describe(int status) const = 0;

 private:
  [[noreturn]] void report(const char* function, int status) const;

  LibraryFiles files_;
  void* handle_;
};

}  // namespace relight::cuda
