// What the library's C files share.
#ifndef TENSORLET_INTERNAL_H_
#define TENSORLET_INTERNAL_H_

#include <stdatomic.h>

#include "helpers.h"

enum { TL_ALIGNMENT = 64, TL_INLINE_DIMS = 6 };

// The memory of one or more tensors and NumPy arrays.
typedef struct Storage {
  atomic_long references;
  void* data;
  size_t length;
  void (*release)(void* data, size_t length, void* argument);
  void* argument;
  bool ours;     // the library allocated it
  void* object;  // the Python object that a resource or variant tensor stands for
} Storage;

struct TF_Tensor {
  TF_DataType dtype;
  int rank;
  int64_t* dims;
  Storage* storage;
  int64_t inline_dims[TL_INLINE_DIMS];
};

// These give NULL if memory runs out. Adopting then releases the data.
Storage* tl_allocate_storage(size_t length);
Storage* tl_adopt_storage(void* data, size_t length, void (*release)(void*, size_t, void*), void* argument);
void tl_drop_storage(Storage* storage);

// Takes over one reference to the storage, even if it fails.
TF_Tensor* tl_tensor_on(Storage* storage, TF_DataType dtype, const int64_t* dims, int rank);

// Whether `length` bytes can hold that many elements of `size` bytes.
bool tl_fits(const int64_t* dims, int rank, size_t size, size_t length);

void tl_reportf(TF_Status* status, TF_Code code, const char* format, ...) __attribute__((format(printf, 3, 4)));

// An API function that is written in Python. `kinds` has a letter for its result and each parameter.
typedef struct Shell {
  const char* name;
  const char* kinds;
  atomic_int binding;
} Shell;

// Before and after each call of a shell. Entering starts Python and imports the shell if need be.
bool tl_enter(Shell* shell, TF_Status* status);
void tl_leave(Shell* shell, TF_Status* status);

// These are in the generated file.
extern const char tl_python_executable[];  // or the name of a bundle's folder, which is beside the library
extern const char tl_python_preparation[];
int tl_start_cffi(void);
void* tl_cffi_pointer(void* cdata, void* void_pointer_type);

// Makes the module of arrays.c importable. Negative on failure.
int tl_add_array_module(void);

#endif  // TENSORLET_INTERNAL_H_
