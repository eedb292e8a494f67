#pragma once

#include <jni.h>
#include <relight/relight.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Carries text, arrays, handles and errors between JNI and the C API.
///
/// Text crosses as `byte[]`, since JNI's own strings are not UTF-8. A handle crosses as a `long`.
namespace relight::jni {

/// Unwinds to `guarded` once a Java exception is pending.
struct Pending {};

/// Throws `Pending`, with a `RelightException`, if there is an error. Frees it.
void check(JNIEnv* env, relight_error* error);

/// Makes the C++ exception that is being handled a pending Java exception.
void report_current_exception(JNIEnv* env) noexcept;

/// Runs the body of a native method. What it returns beside a Java exception is ignored.
template <class Body>
auto guarded(JNIEnv* env, const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    report_current_exception(env);
    return decltype(body())();
  }
}

/// A copy of a `byte[]`, which may be null.
class Bytes {
 public:
  Bytes(JNIEnv* env, jbyteArray array);

  /// Returns null for a null array. A zero follows the bytes.
  const char* data() const { return bytes_ ? bytes_->c_str() : nullptr; }
  size_t size() const { return bytes_ ? bytes_->size() : 0; }

 private:
  std::optional<std::string> bytes_;
};

jbyteArray to_java(JNIEnv* env, std::string_view bytes);
/// Returns null for null.
jbyteArray to_java(JNIEnv* env, const char* text);
jlongArray to_java(JNIEnv* env, const std::vector<jlong>& numbers);

std::vector<jlong> from_java(JNIEnv* env, jlongArray array);

template <class T>
T* pointer(jlong handle) {
  return reinterpret_cast<T*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

inline jlong handle(const void* pointer) { return reinterpret_cast<jlong>(pointer); }

/// Calls a function of the C API with `arguments`, and returns what it stores through its last parameter.
template <class Result, class Function, class... Arguments>
Result fetch(JNIEnv* env, Function function, Arguments... arguments) {
  Result result{};
  check(env, function(arguments..., &result));
  return result;
}

}  // namespace relight::jni

/// Starts the definition of the static method `name` of the Java class `relight.owner`.
#define RELIGHT_NATIVE(Result, owner, name) extern "C" JNIEXPORT Result JNICALL Java_relight_##owner##_##name
