// A library that registers its op as it is opened, which is what TF_LoadLibrary expects.
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static void pass_on(void* state, TF_OpKernelContext* ctx) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* x;
  TF_GetInput(ctx, 0, &x, status);
  TF_SetOutput(ctx, 0, x, status);
  TF_DeleteTensor(x);
  TF_DeleteStatus(status);
}

__attribute__((constructor)) static void register_op(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("PassOn2D");
  TF_OpDefinitionBuilderAddInput(op, "in: T");
  TF_OpDefinitionBuilderAddOutput(op, "out: T");
  TF_OpDefinitionBuilderAddAttr(op, "T: type");
  TF_RegisterOpDefinition(op, status);
  TF_RegisterKernelBuilder("PassOn2D", TF_NewKernelBuilder("PassOn2D", "CPU", NULL, pass_on, NULL), status);
  TF_DeleteStatus(status);
}
