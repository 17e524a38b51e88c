// Calls the library `model` for another process: requests come on standard input, and replies go to standard output.
// Numbers are 64-bit, a string is its size and bytes, and a tensor is its type, rank, extents and elements.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "model.h"

static void take(void* target, size_t size) {
  if (fread(target, 1, size, stdin) != size) exit(0);
}

static int64_t take_number(void) {
  int64_t number;
  take(&number, sizeof number);
  return number;
}

static void give_number(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

static void give_text(const char* text, size_t size) { give_number(size), fwrite(text, 1, size, stdout); }

static TF_Tensor* take_tensor(void) {
  int64_t dtype = take_number(), rank = take_number(), dims[rank + 1], count = 1;
  for (int axis = 0; axis < rank; axis++) count *= dims[axis] = take_number();
  size_t size = count * (dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype));
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims, rank, size);
  if (dtype != TF_STRING) take(TF_TensorData(tensor), size);
  for (int64_t i = 0; dtype == TF_STRING && i < count; i++) {
    char* text = malloc((size = take_number()) + 1);
    take(text, size);
    TF_StringCopy((TF_TString*)TF_TensorData(tensor) + i, text, size);
    free(text);
  }
  return tensor;
}

static void give_tensor(const TF_Tensor* tensor) {
  give_number(TF_TensorType(tensor)), give_number(TF_NumDims(tensor));
  for (int axis = 0; axis < TF_NumDims(tensor); axis++) give_number(TF_Dim(tensor, axis));
  if (TF_TensorType(tensor) != TF_STRING) give_text(TF_TensorData(tensor), TF_TensorByteSize(tensor));
  for (int64_t i = 0; TF_TensorType(tensor) == TF_STRING && i < TF_TensorElementCount(tensor); i++) {
    const TF_TString* text = (TF_TString*)TF_TensorData(tensor) + i;
    give_text(TF_StringGetDataPointer(text), TF_StringGetSize(text));
  }
}

static void give_ends(int count, const TL_TensorInfo* ends) {
  give_number(count);
  for (const TL_TensorInfo* end = ends; end < ends + count; end++) {
    give_text(end->name, strlen(end->name)), give_number(end->dtype), give_number(end->rank);
    for (int axis = 0; axis < end->rank; axis++) give_number(end->dims[axis]);
  }
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int compare(const void* a, const void* b) {
  return (*(int64_t*)a > *(int64_t*)b) - (*(int64_t*)a < *(int64_t*)b);
}

// A request is a signature's number, the nanoseconds to repeat it for, and its inputs. The reply has the median time.
static void answer(TF_Status* status) {
  static int64_t times[1 << 16];
  const TL_SignatureInfo* signature = model_signature(take_number());
  TF_Tensor *inputs[signature->num_inputs + 1], *outputs[signature->num_outputs + 1];
  int64_t span = take_number(), count = 0, most = sizeof times / sizeof *times;
  for (int n = 0; n < signature->num_inputs; n++) inputs[n] = take_tensor();
  for (int64_t end = now() + span, start = 0; !count || start < end; times[count++ % most] = now() - start) {
    start = now();
    for (int n = 0; count && n < signature->num_outputs; n++) TF_DeleteTensor(outputs[n]);
    signature->run(inputs, outputs, status);
    end *= span > 0;
  }
  qsort(times, count = count < most ? count : most, sizeof *times, compare);
  give_number(TF_GetCode(status)), give_text(TF_Message(status), strlen(TF_Message(status)));
  give_number(times[count / 2]);
  for (int n = 0; n < signature->num_outputs && TF_GetCode(status) == TF_OK; n++) give_tensor(outputs[n]);
  for (int n = 0; n < signature->num_outputs; n++) TF_DeleteTensor(outputs[n]);
  for (int n = 0; n < signature->num_inputs; n++) {
    TF_TString* strings = TF_TensorType(inputs[n]) == TF_STRING ? TF_TensorData(inputs[n]) : NULL;
    for (int64_t i = 0; strings && i < TF_TensorElementCount(inputs[n]); i++) TF_StringDealloc(strings + i);
    TF_DeleteTensor(inputs[n]);
  }
}

int main(void) {
  give_number(model_num_signatures());
  for (int n = 0; n < model_num_signatures(); n++) {
    const TL_SignatureInfo* signature = model_signature(n);
    give_text(signature->name, strlen(signature->name));
    give_ends(signature->num_inputs, signature->inputs), give_ends(signature->num_outputs, signature->outputs);
  }
  for (TF_Status* status = TF_NewStatus(); !fflush(stdout);) answer(status);
}
