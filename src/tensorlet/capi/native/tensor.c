// Tensors, their reference-counted storage, and the strings in them.
#include <sys/mman.h>

#include "internal.h"

enum { PAGE = 4096, WORTH_HUGE_PAGES = 4 << 20 };

static const unsigned char ELEMENT_SIZES[] = {
    [TF_FLOAT] = 4,     [TF_DOUBLE] = 8,      [TF_INT32] = 4,
    [TF_UINT8] = 1,     [TF_INT16] = 2,       [TF_INT8] = 1,
    [TF_COMPLEX64] = 8, [TF_INT64] = 8,       [TF_BOOL] = 1,
    [TF_QINT8] = 1,     [TF_QUINT8] = 1,      [TF_QINT32] = 4,
    [TF_BFLOAT16] = 2,  [TF_QINT16] = 2,      [TF_QUINT16] = 2,
    [TF_UINT16] = 2,    [TF_COMPLEX128] = 16, [TF_HALF] = 2,
    [TF_UINT32] = 4,    [TF_UINT64] = 8,      [TF_FLOAT8_E5M2... TF_FLOAT4_E2M1FN] = 1};

size_t TF_DataTypeSize(TF_DataType dtype) { return (size_t)dtype < sizeof ELEMENT_SIZES ? ELEMENT_SIZES[dtype] : 0; }

size_t TF_TensorDefaultAlignment(void) { return TL_ALIGNMENT; }

Storage* tl_allocate_storage(size_t length) {
  Storage* storage = length < SIZE_MAX / 2 ? malloc(sizeof(Storage) + TL_ALIGNMENT + length) : NULL;
  if (!storage) return NULL;
  uintptr_t start = ((uintptr_t)(storage + 1) + TL_ALIGNMENT - 1) & -(uintptr_t)TL_ALIGNMENT;
  if (length >= WORTH_HUGE_PAGES) madvise((void*)((start + PAGE - 1) & -(uintptr_t)PAGE), length - PAGE, MADV_HUGEPAGE);
  *storage = (Storage){.references = 1, .data = (void*)start, .length = length, .ours = true};
  return storage;
}

Storage* tl_adopt_storage(void* data, size_t length, void (*release)(void*, size_t, void*), void* argument) {
  Storage* storage = malloc(sizeof(Storage));
  if (storage)
    *storage = (Storage){.references = 1, .data = data, .length = length, .release = release, .argument = argument};
  if (!storage && release) release(data, length, argument);
  return storage;
}

void tl_drop_storage(Storage* storage) {
  if (!storage || atomic_fetch_sub(&storage->references, 1) != 1) return;
  if (storage->release) storage->release(storage->data, storage->length, storage->argument);
  free(storage);
}

// The number of elements, or -1 if these are not the extents of any tensor.
static int64_t count_elements(const int64_t* dims, int rank) {
  if (rank < 0 || (rank && !dims)) return -1;
  int64_t count = 1;
  for (int i = 0; i < rank; i++) {
    if (dims[i] < 0 || __builtin_mul_overflow(count, dims[i], &count)) return -1;
  }
  return count;
}

bool tl_fits(const int64_t* dims, int rank, size_t size, size_t length) {
  int64_t count = count_elements(dims, rank);
  size_t needed;
  return count >= 0 && !__builtin_mul_overflow(count, size, &needed) && needed <= length;
}

static bool set_dims(TF_Tensor* tensor, const int64_t* dims, int rank) {
  int64_t* target = rank <= TL_INLINE_DIMS ? tensor->inline_dims : malloc(rank * sizeof *dims);
  if (!target) return false;
  if (rank) memmove(target, dims, rank * sizeof *dims);
  if (tensor->dims != tensor->inline_dims) free(tensor->dims);
  tensor->dims = target;
  tensor->rank = rank;
  return true;
}

TF_Tensor* tl_tensor_on(Storage* storage, TF_DataType dtype, const int64_t* dims, int rank) {
  TF_Tensor* tensor = storage ? malloc(sizeof(TF_Tensor)) : NULL;
  if (tensor) {
    tensor->dtype = dtype;
    tensor->storage = storage;
    tensor->dims = tensor->inline_dims;
    if (set_dims(tensor, dims, rank)) return tensor;
  }
  free(tensor);
  tl_drop_storage(storage);
  return NULL;
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int rank, size_t length) {
  size_t size = TF_DataTypeSize(dtype);
  if (!tl_fits(dims, rank, size, length)) return NULL;
  Storage* storage = tl_allocate_storage(length);
  if (storage && !size) memset(storage->data, 0, length);  // zeros are empty strings
  return tl_tensor_on(storage, dtype, dims, rank);
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void*, size_t, void*), void* argument) {
  size_t size = TF_DataTypeSize(dtype);
  bool valid = tl_fits(dims, rank, size, data ? length : 0);
  if (valid && (!size || (uintptr_t)data % TL_ALIGNMENT == 0)) {
    return tl_tensor_on(tl_adopt_storage(data, data ? length : 0, deallocator, argument), dtype, dims, rank);
  }
  TF_Tensor* copy = valid ? TF_AllocateTensor(dtype, dims, rank, length) : NULL;
  if (copy) memcpy(copy->storage->data, data, length);
  if (deallocator) deallocator(data, length, argument);
  return copy;
}

TF_Tensor* tl_foreign_tensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                             void (*release)(void*, size_t, void*)) {
  return tl_tensor_on(tl_adopt_storage(data, length, release, NULL), dtype, dims, rank);
}

void TF_DeleteTensor(TF_Tensor* tensor) {
  if (!tensor) return;
  tl_drop_storage(tensor->storage);
  if (tensor->dims != tensor->inline_dims) free(tensor->dims);
  free(tensor);
}

TF_Tensor* tl_share_tensor(const TF_Tensor* tensor) {
  atomic_fetch_add(&tensor->storage->references, 1);
  return tl_tensor_on(tensor->storage, tensor->dtype, tensor->dims, tensor->rank);
}

static bool view(TF_Tensor* to, Storage* storage, TF_DataType dtype, const int64_t* dims, int rank) {
  if (!set_dims(to, dims, rank)) return false;
  atomic_fetch_add(&storage->references, 1);
  tl_drop_storage(to->storage);
  to->storage = storage;
  to->dtype = dtype;
  return true;
}

bool tl_assign_tensor(TF_Tensor* to, const TF_Tensor* from) {
  return view(to, from->storage, from->dtype, from->dims, from->rank);
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to, const int64_t* dims, int rank,
                          TF_Status* status) {
  size_t from_size = TF_DataTypeSize(TF_TensorType(from)), size = TF_DataTypeSize(dtype);
  size_t length = from_size * TF_TensorElementCount(from);
  if (!from || !to) {
    tl_report(status, TF_INVALID_ARGUMENT, "TF_TensorBitcastFrom was given a NULL tensor");
  } else if (!from_size || !size) {
    tl_report(status, TF_INVALID_ARGUMENT, "Only types of a fixed size can be bitcast");
  } else if (!tl_fits(dims, rank, size, length) || count_elements(dims, rank) * size != length) {
    tl_reportf(status, TF_INVALID_ARGUMENT, "The new type and shape do not take the tensor's %zu bytes", length);
  } else {
    tl_report(status, view(to, from->storage, dtype, dims, rank) ? TF_OK : TF_RESOURCE_EXHAUSTED, "Out of memory");
  }
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank) {
  if (!tensor || !tl_fits(dims, rank, TF_DataTypeSize(tensor->dtype), tensor->storage->length) ||
      !set_dims(tensor, dims, rank)) {
    tl_report(NULL, TF_INVALID_ARGUMENT, "TF_SetShape: the tensor's memory does not hold that shape");
  }
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor && tensor->storage->ours && tensor->storage->references == 1 ? tensor : NULL;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor ? tensor->dtype : 0; }
int TF_NumDims(const TF_Tensor* tensor) { return tensor ? tensor->rank : -1; }
int64_t TF_Dim(const TF_Tensor* tensor, int i) { return i >= 0 && i < TF_NumDims(tensor) ? tensor->dims[i] : -1; }
size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor ? tensor->storage->length : 0; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor ? tensor->storage->data : NULL; }
int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor ? count_elements(tensor->dims, tensor->rank) : 0;
}
bool TF_TensorIsAligned(const TF_Tensor* tensor) { return (uintptr_t)TF_TensorData(tensor) % TL_ALIGNMENT == 0; }

void TF_StringInit(TF_TString* s) {
  if (s) TF_TString_Init(s);
}

void TF_StringCopy(TF_TString* s, const char* bytes, size_t size) {
  if (s) TF_TString_Copy(s, bytes, bytes ? size : 0);
}

void TF_StringAssignView(TF_TString* s, const char* bytes, size_t size) {
  if (s) TF_TString_AssignView(s, bytes, bytes ? size : 0);
}

void TF_StringDealloc(TF_TString* s) {
  if (s) TF_TString_Dealloc(s);
}

const char* TF_StringGetDataPointer(const TF_TString* s) { return s ? TF_TString_GetDataPointer(s) : NULL; }
TF_TString_Type TF_StringGetType(const TF_TString* s) { return s ? TF_TString_GetType(s) : TF_TSTR_SMALL; }
size_t TF_StringGetSize(const TF_TString* s) { return s ? TF_TString_GetSize(s) : 0; }
size_t TF_StringGetCapacity(const TF_TString* s) { return s ? TF_TString_GetCapacity(s) : 0; }
