// Eager tensor handles. Those of plain numbers on the host need no Python. Shells see to the rest, and to errors.
#include "shortcuts.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

HAS_SHELL(TFE_NewTensorHandle);
HAS_SHELL(TFE_NewTensorHandleFromTensor);
HAS_SHELL(TFE_NewTensorHandleFromScalar);
HAS_SHELL(TFE_DeleteTensorHandle);
HAS_SHELL(TFE_TensorHandleCopySharingTensor);
HAS_SHELL(TFE_TensorHandleResolve);
HAS_SHELL(TFE_TensorHandleDataType);
HAS_SHELL(TFE_TensorHandleNumDims);
HAS_SHELL(TFE_TensorHandleDim);
HAS_SHELL(TFE_TensorHandleNumElements);

enum { MAX_RANK = 64 };  // NumPy's

TFE_TensorHandle* tl_new_handle(TF_DataType dtype, TF_Tensor* tensor, void* object) {
  TFE_TensorHandle* handle = malloc(sizeof *handle);
  if (handle) *handle = (TFE_TensorHandle){tensor, object, TL_HANDLE_TAG, 1, dtype, tensor != NULL};
  return handle;
}

// Takes over the tensor. NULL if that is, or if memory runs out.
static TFE_TensorHandle* adopt(TF_Tensor* tensor, TF_Status* status) {
  TFE_TensorHandle* handle = tensor ? tl_new_handle(tensor->dtype, tensor, NULL) : NULL;
  if (!handle) TF_DeleteTensor(tensor);
  TF_SetStatus(status, TF_OK, NULL);
  return handle;
}

static TFE_TensorHandle* share(const TF_Tensor* tensor, TF_Status* status) {
  bool is_plain = tensor && TF_DataTypeSize(tensor->dtype) && tensor->rank <= MAX_RANK;
  return is_plain ? adopt(tl_share_tensor(tensor), status) : NULL;
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return share(tensor, status) ?: shell_TFE_NewTensorHandle(tensor, status);
}

TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* context, TF_Tensor* tensor, TF_Status* status) {
  return share(context ? tensor : NULL, status) ?: shell_TFE_NewTensorHandleFromTensor(context, tensor, status);
}

TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType dtype, void* data, size_t length, TF_Status* status) {
  bool fits = data && length && length == TF_DataTypeSize(dtype);
  TF_Tensor* tensor = fits ? TF_AllocateTensor(dtype, NULL, 0, length) : NULL;
  if (tensor) memcpy(tensor->storage->data, data, length);
  return adopt(tensor, status) ?: shell_TFE_NewTensorHandleFromScalar(dtype, data, length, status);
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) {
  if (!is_handle(handle)) return shell_TFE_DeleteTensorHandle(handle);
  if (__atomic_sub_fetch(&handle->references, 1, __ATOMIC_ACQ_REL)) return;
  TF_DeleteTensor(handle->tensor);
  if (handle->object) shell_release(handle->object);
  *(volatile int*)&handle->tag = 0;
  free(handle);
}

void TF_DeleteAbstractTensor(TF_AbstractTensor* tensor) { TFE_DeleteTensorHandle((TFE_TensorHandle*)tensor); }

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  if (!is_handle(handle)) return shell_TFE_TensorHandleCopySharingTensor(handle, status);
  TF_SetStatus(status, TF_OK, NULL);
  return retain(handle);
}

// The handle's tensor, which has its shape, if there is one.
static const TF_Tensor* tensor_of(const TFE_TensorHandle* handle, TF_Status* status) {
  TF_SetStatus(status, TF_OK, NULL);
  return is_handle(handle) ? handle->tensor : NULL;
}

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  const TF_Tensor* tensor = tensor_of(handle, status);
  return (tensor && !handle->object ? tl_share_tensor(tensor) : NULL) ?: shell_TFE_TensorHandleResolve(handle, status);
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) {
  return is_handle(handle) ? handle->dtype : shell_TFE_TensorHandleDataType(handle);
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  const TF_Tensor* tensor = tensor_of(handle, status);
  return tensor ? tensor->rank : shell_TFE_TensorHandleNumDims(handle, status);
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int index, TF_Status* status) {
  int64_t extent = TF_Dim(tensor_of(handle, status), index);
  return extent >= 0 ? extent : shell_TFE_TensorHandleDim(handle, index, status);
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  const TF_Tensor* tensor = tensor_of(handle, status);
  return tensor ? TF_TensorElementCount(tensor) : shell_TFE_TensorHandleNumElements(handle, status);
}
