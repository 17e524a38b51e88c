// The program that c_library.py runs on each library: PROGRAM MODEL INPUT_NODE OUTPUT_NODE INPUT_FILE EXTENT...
//
// It takes one command from each line of its input, and answers with one number:
//   time SECONDS   the median seconds of a call. It writes the last result to the file "output"
//   runs COUNT     resident bytes after that many cycles of making a tensor, running, and deleting both tensors
//   graphs COUNT   the same for cycles of building a small graph and a session, running it, and deleting all
//   models COUNT   the same for cycles of loading the model, running it, and deleting all
//   threads COUNT  the calls a second that so many threads make together. Each compares its results with the first
//   op SECONDS NAME ROWS COLUMNS   the median seconds of an eager op's whole cycle, from making the op to deleting the
//                  result. Its inputs are matrices from the file "operands". It writes the last result to "output"
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tensorflow/c/eager/c_api.h"

enum { MAX_CALLS = 1 << 20, BATCH = 100, MAX_THREADS = 256 };

typedef struct {
  TF_Graph* graph;
  TF_Session* session;
  TF_Output input, output;
} Model;

static TF_Status* status;
static TF_SessionOptions* options;
static char** arguments;
static int64_t dims[8];
static int rank;
static size_t length = sizeof(float);
static float* data;
static double times[MAX_CALLS];

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static long resident_bytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%*d %ld", &pages) != 1) exit(1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

static Model load(void) {
  const char* tag = "serve";
  Model model = {TF_NewGraph()};
  model.session = TF_LoadSessionFromSavedModel(options, NULL, arguments[1], &tag, 1, model.graph, NULL, status);
  check();
  model.input.oper = TF_GraphOperationByName(model.graph, arguments[2]);
  model.output.oper = TF_GraphOperationByName(model.graph, arguments[3]);
  return model;
}

// The square of its input.
static Model build(void) {
  Model model = {TF_NewGraph()};
  TF_OperationDescription* node = TF_NewOperation(model.graph, "Placeholder", "x");
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  model.input.oper = TF_FinishOperation(node, status);
  node = TF_NewOperation(model.graph, "Square", "y");
  TF_AddInput(node, model.input);
  model.output.oper = TF_FinishOperation(node, status);
  model.session = TF_NewSession(model.graph, options, status);
  check();
  return model;
}

static TF_Tensor* new_input(void) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, rank, length);
  memcpy(TF_TensorData(tensor), data, length);
  return tensor;
}

static TF_Tensor* run(Model* model, TF_Tensor* input) {
  TF_Tensor* result;
  TF_SessionRun(model->session, NULL, &model->input, &input, 1, &model->output, &result, 1, NULL, 0, NULL, status);
  check();
  return result;
}

static void cycle(Model* model) {
  TF_Tensor* input = new_input();
  TF_DeleteTensor(run(model, input));
  TF_DeleteTensor(input);
}

static void use_once(Model model) {
  cycle(&model);
  TF_CloseSession(model.session, status);
  TF_DeleteSession(model.session, status);
  TF_DeleteGraph(model.graph);
}

static int compare(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

static double median(int count) {
  qsort(times, count, sizeof *times, compare);
  return times[count / 2];
}

// It deletes the tensor.
static void write_output(TF_Tensor* result) {
  FILE* file = fopen("output", "wb");
  fwrite(TF_TensorData(result), 1, TF_TensorByteSize(result), file);
  fclose(file);
  TF_DeleteTensor(result);
}

static double median_seconds(Model* model, double seconds) {
  TF_Tensor* input = new_input();
  for (double end = now() + seconds / 4; now() < end;) TF_DeleteTensor(run(model, input));
  int count = 0;
  for (double end = now() + seconds; !count || (count < MAX_CALLS && now() < end); count++) {
    double start = now();
    TF_DeleteTensor(run(model, input));
    times[count] = now() - start;
  }
  write_output(run(model, input));
  TF_DeleteTensor(input);
  return median(count);
}

typedef struct {
  Model* model;
  TF_Tensor* expected;
  double end;
  long calls;
} Caller;

static void* keep_calling(void* argument) {
  Caller caller = *(Caller*)argument;
  Model* model = caller.model;
  TF_Status* own = TF_NewStatus();
  TF_Tensor *input = new_input(), *result;
  const float* expected = TF_TensorData(caller.expected);
  for (size_t count = TF_TensorByteSize(caller.expected) / sizeof(float); caller.calls % BATCH || now() < caller.end;) {
    TF_SessionRun(model->session, NULL, &model->input, &input, 1, &model->output, &result, 1, NULL, 0, NULL, own);
    size_t place = caller.calls++ % count;
    if (TF_GetCode(own) || !(fabsf(((float*)TF_TensorData(result))[place] - expected[place]) < 1e-5f)) exit(1);
    TF_DeleteTensor(result);
  }
  TF_DeleteTensor(input);
  TF_DeleteStatus(own);
  *(Caller*)argument = caller;
  return NULL;
}

static double calls_per_second(Model* model, int count) {
  pthread_t threads[MAX_THREADS];
  Caller callers[MAX_THREADS];
  TF_Tensor *input = new_input(), *expected = run(model, input);
  double start = now(), calls = 0;
  for (int i = 0; i < count; i++) {
    callers[i] = (Caller){model, expected, start + 0.2};
    pthread_create(&threads[i], NULL, keep_calling, &callers[i]);
  }
  for (int i = 0; i < count; i++) {
    pthread_join(threads[i], NULL);
    calls += callers[i].calls;
  }
  double seconds = now() - start;
  write_output(expected);
  TF_DeleteTensor(input);
  return calls / seconds;
}

static TFE_TensorHandle* read_handle(FILE* file, TF_DataType dtype, const int64_t* extents, int axes, size_t count) {
  TF_Tensor* tensor = TF_AllocateTensor(dtype, extents, axes, 4 * count);
  if (fread(TF_TensorData(tensor), 4, count, file) != count) exit(1);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

typedef struct {
  char name[32];
  TFE_TensorHandle* inputs[2];
  const char* flag;  // an attr to turn on
  bool casts;
} EagerOp;

static TF_Tensor* execute(TFE_Context* context, const EagerOp* given) {
  TFE_Op* op = TFE_NewOp(context, given->name, status);
  for (int i = 0; i < 2 && given->inputs[i]; i++) TFE_OpAddInput(op, given->inputs[i], status);
  if (given->flag) TFE_OpSetAttrBool(op, given->flag, 1);
  if (given->casts) TFE_OpSetAttrType(op, "DstT", TF_INT32);
  TFE_TensorHandle* output;
  int count = 1;
  TFE_Execute(op, &output, &count, status);
  check();
  TFE_DeleteOp(op);
  TF_Tensor* result = TFE_TensorHandleResolve(output, status);
  TFE_DeleteTensorHandle(output);
  return result;
}

// The operands are two matrices, and then the integers 1 and 0.
static double median_op_seconds(double seconds) {
  static TFE_Context* context;
  if (!context) context = TFE_NewContext(TFE_NewContextOptions(), status);
  EagerOp op = {0};
  int64_t extents[2], two = 2;
  if (scanf("%31s %ld %ld", op.name, &extents[0], &extents[1]) != 3) exit(1);
  FILE* file = fopen("operands", "rb");
  op.inputs[0] = read_handle(file, TF_FLOAT, extents, 2, extents[0] * extents[1]);
  TFE_TensorHandle* other = read_handle(file, TF_FLOAT, extents, 2, extents[0] * extents[1]);
  if (strstr("AddV2 Mul MatMul", op.name)) op.inputs[1] = TFE_TensorHandleCopySharingTensor(other, status);
  if (!strcmp(op.name, "Sum")) op.inputs[1] = read_handle(file, TF_INT32, NULL, 0, 1), op.flag = "keep_dims";
  if (!strcmp(op.name, "Transpose")) op.inputs[1] = read_handle(file, TF_INT32, &two, 1, 2);
  if (!strcmp(op.name, "MatMul")) op.flag = "transpose_b";
  op.casts = !strcmp(op.name, "Cast");
  fclose(file);
  for (int i = 0; i < BATCH; i++) TF_DeleteTensor(execute(context, &op));
  int count = 0;
  for (double end = now() + seconds; !count || (count < MAX_CALLS && now() < end); count++) {
    double start = now();
    for (int i = 0; i < BATCH; i++) TF_DeleteTensor(execute(context, &op));
    times[count] = (now() - start) / BATCH;
  }
  write_output(execute(context, &op));
  for (int i = 0; i < 2; i++) TFE_DeleteTensorHandle(op.inputs[i]);
  TFE_DeleteTensorHandle(other);
  return median(count);
}

int main(int argc, char** argv) {
  arguments = argv;
  for (; rank < argc - 5; rank++) length *= dims[rank] = atol(argv[5 + rank]);
  FILE* file = fopen(argv[4], "rb");
  if (fread(data = malloc(length), 1, length, file) != length) return 1;
  status = TF_NewStatus();
  options = TF_NewSessionOptions();
  Model model = load();
  char command[16];
  for (double amount; scanf("%15s %lf", command, &amount) == 2; fflush(stdout)) {
    double figure = !strcmp(command, "time")      ? median_seconds(&model, amount)
                    : !strcmp(command, "threads") ? calls_per_second(&model, amount)
                    : !strcmp(command, "op")      ? median_op_seconds(amount)
                                                  : 0;
    if (figure) {
      printf("%.12f\n", figure);
      continue;
    }
    for (int i = 0; i < amount; i++) {
      if (!strcmp(command, "runs")) cycle(&model);
      if (!strcmp(command, "graphs")) use_once(build());
      if (!strcmp(command, "models")) use_once(load());
    }
    printf("%ld\n", resident_bytes());
  }
  return 0;
}
