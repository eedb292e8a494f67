/* Relight's C API. It is C99, and docs/c.md introduces it.
 *
 * Errors     A function that can fail returns NULL on success, and else an error, which the caller frees. A failure
 *            leaves what the function would have returned through its last parameter as it was. No exception escapes.
 * Ownership  What comes back through a `T**` is the caller's to free with `T_free`, which accepts NULL. What comes back
 *            as a pointer to const is part of the handle that gave it, and is valid as long as that is.
 * Text       Names and strings are UTF-8, as far as the model's are.
 * Threads    Any number of threads may use a handle at once, unless one of them frees it or sets an option.
 */
#ifndef RELIGHT_RELIGHT_H
#define RELIGHT_RELIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions ---------------------------------------------------------------------------------------------------- */

/** Within one version of the ABI, functions and constants are only ever added, and no structure changes. */
#define RELIGHT_ABI_VERSION 1

/** That of the library. A program that loads it by `dlopen` should compare it with `RELIGHT_ABI_VERSION`. */
int32_t relight_abi_version(void);
/** The release, such as "0.1.0". */
const char* relight_version(void);

/* ---- Errors ------------------------------------------------------------------------------------------------------ */

typedef struct relight_error relight_error;

/** Whose fault an error is. The values are the exit statuses of the `relight` command. */
typedef int32_t relight_status;
enum {
  RELIGHT_OK = 0,
  RELIGHT_ERROR_MODEL = 1,       /**< The model failed on these arguments, or memory ran out. */
  RELIGHT_ERROR_USAGE = 2,       /**< The caller asked for something that makes no sense. */
  RELIGHT_ERROR_FILE = 3,        /**< A file is unreadable or refused. */
  RELIGHT_ERROR_UNSUPPORTED = 4, /**< The model is fine, but Relight lacks an operator or a device. */
  RELIGHT_ERROR_INTERNAL = 70    /**< A bug in Relight. */
};

/** `RELIGHT_OK` for NULL. */
relight_status relight_error_status(const relight_error* error);
/** What is wrong, and then the chain of calls in the model that led there. Empty for NULL. */
const char* relight_error_message(const relight_error* error);
void relight_error_free(relight_error* error);

/* ---- Tensors ----------------------------------------------------------------------------------------------------- */

typedef int32_t relight_dtype;
enum {
  RELIGHT_UINT8 = 0,
  RELIGHT_INT8 = 1,
  RELIGHT_INT16 = 2,
  RELIGHT_INT32 = 3,
  RELIGHT_INT64 = 4,
  RELIGHT_FLOAT16 = 5,
  RELIGHT_FLOAT32 = 6,
  RELIGHT_FLOAT64 = 7,
  RELIGHT_COMPLEX32 = 8,
  RELIGHT_COMPLEX64 = 9,
  RELIGHT_COMPLEX128 = 10,
  RELIGHT_BOOL = 11,
  RELIGHT_BFLOAT16 = 15,
  RELIGHT_FLOAT8_E5M2 = 23,
  RELIGHT_FLOAT8_E4M3FN = 24,
  RELIGHT_FLOAT8_E5M2FNUZ = 25,
  RELIGHT_FLOAT8_E4M3FNUZ = 26,
  RELIGHT_UINT16 = 27,
  RELIGHT_UINT32 = 28,
  RELIGHT_UINT64 = 29,
  RELIGHT_FLOAT8_E8M0FNU = 44
};

/** Describes elements in the host's memory, and owns nothing. */
typedef struct relight_tensor {
  void* data; /**< The first element, aligned for its type. It may be NULL if there is none. */
  relight_dtype dtype;
  size_t rank;
  const int64_t* sizes;   /**< One for each dimension. */
  const int64_t* strides; /**< Likewise, in elements and not negative. NULL means row-major without gaps. */
  bool requires_grad;     /**< For an argument of a model that differentiates it without marking it first. */
} relight_tensor;

/* ---- Values ------------------------------------------------------------------------------------------------------ */

/** An argument or a result. Nothing in it changes but the elements of its tensors, and it may outlive any model.
 *
 * A model's device arrives as a string, a member of an enumeration as its value, and an object as a named tuple. */
typedef struct relight_value relight_value;

typedef int32_t relight_kind;
enum {
  RELIGHT_KIND_NONE = 0,
  RELIGHT_KIND_BOOL = 1,
  RELIGHT_KIND_INT = 2,
  RELIGHT_KIND_FLOAT = 3,
  RELIGHT_KIND_COMPLEX = 4,
  RELIGHT_KIND_STRING = 5,
  RELIGHT_KIND_TENSOR = 6,
  RELIGHT_KIND_LIST = 7,
  RELIGHT_KIND_TUPLE = 8,
  RELIGHT_KIND_DICT = 9
};

relight_error* relight_value_new_none(relight_value** value);
relight_error* relight_value_new_bool(bool flag, relight_value** value);
relight_error* relight_value_new_int(int64_t number, relight_value** value);
relight_error* relight_value_new_float(double number, relight_value** value);
relight_error* relight_value_new_complex(double real, double imaginary, relight_value** value);
/** Copies `length` bytes, which may include zeros. */
relight_error* relight_value_new_string(const char* bytes, size_t length, relight_value** value);
/** Copies the description but not the elements, so one value serves many calls with new contents.
 *
 * The elements are used only while a function that is given the value runs, and the model's writes to them reach the
 * caller. If a result or the model's state still views them when a call ends, it gets a copy. */
relight_error* relight_value_new_tensor(const relight_tensor* tensor, relight_value** value);
/** The items and keys of these stay the caller's, and may be freed at once. */
relight_error* relight_value_new_list(const relight_value* const* items, size_t count, relight_value** value);
relight_error* relight_value_new_tuple(const relight_value* const* items, size_t count, relight_value** value);
relight_error* relight_value_new_dict(const relight_value* const* keys, const relight_value* const* items, size_t count,
                                      relight_value** value);
void relight_value_free(relight_value* value);

/** `RELIGHT_KIND_NONE` for NULL. */
relight_kind relight_value_kind(const relight_value* value);

/** Each of these fails if the value is of another kind. */
relight_error* relight_value_get_bool(const relight_value* value, bool* flag);
relight_error* relight_value_get_int(const relight_value* value, int64_t* number);
relight_error* relight_value_get_float(const relight_value* value, double* number);
relight_error* relight_value_get_complex(const relight_value* value, double* real, double* imaginary);
/** A zero follows the bytes. `length` may be NULL. */
relight_error* relight_value_get_string(const relight_value* value, const char** bytes, size_t* length);
/** The description points into the value. It has strides, which need not be row-major. */
relight_error* relight_value_get_tensor(const relight_value* value, relight_tensor* tensor);

/** The number of items in a list, a tuple or a dict, and 0 for anything else. */
size_t relight_value_length(const relight_value* value);
/** An item of a list, a tuple or a dict. Those of a dict keep the order in which they were inserted. */
relight_error* relight_value_item(const relight_value* value, size_t index, const relight_value** item);
/** The key of a dict's item. */
relight_error* relight_value_key(const relight_value* value, size_t index, const relight_value** key);
/** The name of a named tuple's item. NULL if there is none. */
const char* relight_value_field(const relight_value* value, size_t index);
/** The item of a dict with this string as its key, or of a named tuple with this name. */
relight_error* relight_value_find(const relight_value* value, const char* name, const relight_value** item);

/** Copies the tensors in `value`, in order and depth first, into the caller's buffers. These may have any strides, but
 * must agree with the tensors in number, types and sizes. If they do not, nothing is written. */
relight_error* relight_value_copy_tensors(const relight_value* value, const relight_tensor* outputs, size_t count);

/* ---- Options ----------------------------------------------------------------------------------------------------- */

/** How to load a model. A setting that makes no sense may be reported only by the load. */
typedef struct relight_options relight_options;

relight_error* relight_options_new(relight_options** options);
/** 0 interprets the graphs as they were saved, 1 optimizes them first, and 2, the default, also compiles them. */
relight_error* relight_options_set_opt_level(relight_options* options, int32_t level);
/** How many threads share one call. 0, the default, is one for each processor that the process may use. */
relight_error* relight_options_set_threads(relight_options* options, int32_t threads);
/** "cpu" by default. */
relight_error* relight_options_set_device(relight_options* options, const char* device);
/** "f32" by default; see docs/precision.md. */
relight_error* relight_options_set_precision(relight_options* options, const char* precision);
/** Changes one of the limits on files that SECURITY.md lists. */
relight_error* relight_options_set_limit(relight_options* options, const char* name, int64_t limit);
void relight_options_free(relight_options* options);

/* ---- Models ------------------------------------------------------------------------------------------------------ */

/** A model's weights and code, with one copy of its state.
 *
 * Calls on one handle run at once if the model has no state. Otherwise they take turns, as those of a submodule's
 * methods always do. A name such as "encoder.layers.0.weight" leads through submodules. */
typedef struct relight_model relight_model;

/** `options` may be NULL. The file is mapped, so replace it only by renaming another over it. */
relight_error* relight_model_load(const char* path, const relight_options* options, relight_model** model);
/** Copies the bytes. */
relight_error* relight_model_load_bytes(const void* bytes, size_t length, const relight_options* options,
                                        relight_model** model);
/** A handle with its own copy of the current state, and the same weights and code. Either may be freed first. */
relight_error* relight_model_clone(const relight_model* model, relight_model** clone);
void relight_model_free(relight_model* model);

/** A copy of the current value of an attribute. */
relight_error* relight_model_get_attribute(const relight_model* model, const char* name, relight_value** value);
/** These two optimize the model again, for this handle alone. The value is copied. */
relight_error* relight_model_set_attribute(relight_model* model, const char* name, const relight_value* value);
relight_error* relight_model_set_training(relight_model* model, bool training);

/* ---- Calls ------------------------------------------------------------------------------------------------------- */

typedef struct relight_argument {
  const char* name; /**< NULL for an argument by position. Those come first. */
  const relight_value* value;
} relight_argument;

/** Calls a method, or for NULL the model itself, which is `forward` with its hooks.
 *
 * Arguments are converted to the declared types, and defaults fill the gaps. As in PyTorch, a tensor in the result may
 * share its elements with the model's state. */
relight_error* relight_model_call(relight_model* model, const char* method, const relight_argument* arguments,
                                  size_t count, relight_value** result);
/** A call from tensors to tensors, without handles: `relight_model_call`, and then `relight_value_copy_tensors`.
 *
 * That the outputs do not fit is known only after the call, which may have changed the state. */
relight_error* relight_model_run(relight_model* model, const char* method, const relight_tensor* inputs,
                                 size_t input_count, const relight_tensor* outputs, size_t output_count);
/** Compiles what such a call will need, leaving the state and the arguments as they are. */
relight_error* relight_model_prepare(relight_model* model, const char* method, const relight_argument* arguments,
                                     size_t count);
/** Gives a pair: a call's result, and the gradient of the sum of its floating-point tensors with respect to `wrt`.
 *
 * That is an argument's index or name, or a list of one of those and then the indices and keys that lead to a tensor
 * within the argument. NULL is the first argument. */
relight_error* relight_model_value_and_grad(relight_model* model, const char* method, const relight_argument* arguments,
                                            size_t count, const relight_value* wrt, relight_value** pair);
/** Gives a call's result, with each tensor replaced by its derivative: that has its sizes and then those at `wrt`.
 *
 * `of` is an index or a key that picks a part of the result, or a list of those. NULL is the whole result. */
relight_error* relight_model_jacobian(relight_model* model, const char* method, const relight_argument* arguments,
                                      size_t count, const relight_value* wrt, const relight_value* of,
                                      relight_value** result);
/** Gives the second derivative of the sum of the floating-point tensors in that part, with the sizes at `wrt` twice. */
relight_error* relight_model_hessian(relight_model* model, const char* method, const relight_argument* arguments,
                                     size_t count, const relight_value* wrt, const relight_value* of,
                                     relight_value** result);
/** Runs a method that takes one sample on a batch. The first dimension of each tensor in the result counts the samples.
 *
 * `in_dims` is the dimension that counts them in the positional arguments, or a list with an entry for each argument,
 * which is None if the samples share it. NULL is dimension 0. */
relight_error* relight_model_vmap(relight_model* model, const char* method, const relight_argument* arguments,
                                  size_t count, const relight_value* in_dims, relight_value** result);

/* ---- What a model holds ------------------------------------------------------------------------------------------ */

typedef int32_t relight_member_kind;
enum {
  RELIGHT_MEMBER_METHOD = 0,
  RELIGHT_MEMBER_MODULE = 1,
  RELIGHT_MEMBER_PARAMETER = 2,
  RELIGHT_MEMBER_BUFFER = 3,
  RELIGHT_MEMBER_ATTRIBUTE = 4 /**< Any other attribute, or a constant. */
};

/** A list of the names of one kind of member, in a submodule or for NULL in the model itself. */
relight_error* relight_model_members(const relight_model* model, const char* submodule, relight_member_kind kind,
                                     relight_value** names);
/** A dict from the name of each of the archive's extra files to a string with its bytes. */
relight_error* relight_model_extra_files(const relight_model* model, relight_value** files);

/** A method's arguments, without `self`, and its result. Types are spelled as in Python: "List[int]". */
typedef struct relight_signature relight_signature;

/** `method` is as for a call. Of overloads such as `forward__0` and `forward__1`, the plain name gives the first. */
relight_error* relight_model_signature(const relight_model* model, const char* method, relight_signature** signature);
/** These give NULL or 0 for a NULL signature, and for an index past the last argument. */
size_t relight_signature_argument_count(const relight_signature* signature);
const char* relight_signature_argument_name(const relight_signature* signature, size_t index);
const char* relight_signature_argument_type(const relight_signature* signature, size_t index);
/** NULL if the argument must be given. */
const relight_value* relight_signature_argument_default(const relight_signature* signature, size_t index);
const char* relight_signature_result_type(const relight_signature* signature);
/** "forward(x: Tensor, scale: float = 1.0) -> Tensor". */
const char* relight_signature_text(const relight_signature* signature);
void relight_signature_free(relight_signature* signature);

#ifdef __cplusplus
}
#endif

#endif /* RELIGHT_RELIGHT_H */
