#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace relight::cuda {

/// An object of the driver's or of a library's, such as a stream or a descriptor.
using Handle = void*;
/// One that is destroyed with its last copy.
using OwnedHandle = std::shared_ptr<void>;

/// A shared library of NVIDIA's, opened at run time and never closed. A subclass lists the functions that it needs, so
/// that building Relight needs none of NVIDIA's headers.
class NvidiaLibrary {
 public:
  NvidiaLibrary(const NvidiaLibrary&) = delete;
  NvidiaLibrary& operator=(const NvidiaLibrary&) = delete;
  virtual ~NvidiaLibrary() = default;

  /// A function that returns a status, which is zero on success.
  template <class... Args>
  class Function {
   public:
    Function(const NvidiaLibrary& library, const char* name)
        : library_(library), name_(name), address_(reinterpret_cast<int (*)(Args...)>(library.symbol(name))) {}

    const char* name() const { return name_; }
    int status(Args... args) const { return address_(args...); }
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
  /// Opens the first of `files` that the loader finds. Throws an `ErrorKind::Unsupported` error, which ends in
  /// `remedy`.
  NvidiaLibrary(std::string title, std::initializer_list<const char*> files, std::string remedy);

  /// Throws likewise if the library is too old to have it.
  void* symbol(const char* name) const;
  virtual const char* describe(int status) const = 0;

 private:
  [[noreturn]] void report(const char* function, int status) const;

  std::string title_;
  std::string remedy_;
  void* handle_ = nullptr;
};

}  // namespace relight::cuda
