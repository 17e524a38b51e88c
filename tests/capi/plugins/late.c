// The example device, but with a stream that queues its work, and with pointers that the host cannot follow.
#define SE_InitPlugin init_toy
#define TF_InitKernel toy_kernels
#include "../../../examples/plugins/device.c"
#undef SE_InitPlugin
#undef TF_InitKernel
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"

static void* flip(const void* pointer) { return (void*)~(uintptr_t)pointer; }

// Each job copies integers and adds a number to them.
typedef struct {
  int *to, step;
  const int* from;
  size_t size;
} Job;
static Job jobs[16];
static int queued;

static void late_allocate(Device device, uint64_t size, int64_t space, Memory* memory) {
  memory->opaque = flip(calloc(1, size));
}

static void late_deallocate(Device device, Memory* memory) {
  if (queued) abort();
  free(flip(memory->opaque));
}

static void late_upload(Device device, SP_Stream stream, Memory* to, const void* from, uint64_t size, TF_Status* s) {
  jobs[queued++] = (Job){flip(to->opaque), 0, from, size};
}

static void late_download(Device device, SP_Stream stream, void* to, const Memory* from, uint64_t size, TF_Status* s) {
  jobs[queued++] = (Job){to, 0, flip(from->opaque), size};
}

static void drain(Device device, SP_Stream stream, TF_Status* status) {
  for (Job* job = jobs; job < jobs + queued; job++) {
    for (size_t i = 0; i < job->size / sizeof(int); i++) job->to[i] = job->from[i] + job->step;
  }
  queued = 0;
}

static void create_late(const SP_Platform* platform, SE_CreateStreamExecutorParams* params, TF_Status* status) {
  create_executor(platform, params, status);
  SP_StreamExecutor* executor = params->stream_executor;
  executor->allocate = late_allocate, executor->deallocate = late_deallocate;
  executor->memcpy_htod = late_upload, executor->memcpy_dtoh = late_download, executor->block_host_until_done = drain;
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  init_toy(params, status);
  params->platform->type = "LATE";
  params->platform_fns->create_stream_executor = create_late;
}

// Adds a number on the host to a variable, by way of a temporary, and gives the sum.
static void late_add(void* state, TF_OpKernelContext* ctx) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *variable, *step;
  TF_GetInputTensorFromVariable(ctx, 0, false, false, false, NULL, &variable, status);
  TF_GetInput(ctx, 1, &step, status);
  int64_t count = TF_TensorElementCount(variable);
  TF_Tensor* sum = TF_AllocateTemp(ctx, TF_INT32, &count, 1, NULL, status);
  int *own = flip(TF_TensorData(variable)), *scratch = flip(TF_TensorData(sum));
  if (TF_GetStream(ctx, status)) {
    jobs[queued++] = (Job){scratch, *(int*)TF_TensorData(step), own, count * sizeof(int)};
    jobs[queued++] = (Job){own, 0, scratch, count * sizeof(int)};
  }
  TF_SetOutput(ctx, 0, variable, status);
  TF_DeleteTensor(variable), TF_DeleteTensor(step), TF_DeleteTensor(sum);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("LateAdd");
  TF_OpDefinitionBuilderAddInput(op, "variable: resource");
  TF_OpDefinitionBuilderAddInput(op, "step: int32");
  TF_OpDefinitionBuilderAddOutput(op, "sum: int32");
  TF_RegisterOpDefinition(op, status);
  TF_KernelBuilder* kernel = TF_NewKernelBuilder("LateAdd", "LATE", NULL, late_add, NULL);
  TF_KernelBuilder_HostMemory(kernel, "step");
  TF_RegisterKernelBuilder("LateAdd", kernel, status);
  TF_DeleteStatus(status);
}
