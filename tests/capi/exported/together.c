// Two models in one process, called from several threads and across a fork. It is C++ too.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counter.h"
#include "wide.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d failed\n", __LINE__), exit(1)))

enum { THREADS = 4, CALLS = 50, WIDTH = 256 };

// The first model multiplies by a matrix of ones, and the second adds its input's largest number to a total.
static float call_both(int64_t rows) {
  TF_Status* status = TF_NewStatus();
  int64_t dims[] = {rows, WIDTH};
  TF_Tensor *x = TF_AllocateTensor(TF_FLOAT, dims, 2, rows * WIDTH * sizeof(float)), *y, *total;
  for (int i = 0; i < rows * WIDTH; i++) ((float*)TF_TensorData(x))[i] = 1;
  wide_run(&x, &y, status);
  CHECK(TF_GetCode(status) == TF_OK && TF_Dim(y, 0) == rows);
  for (int i = 0; i < rows * WIDTH; i++) CHECK(((float*)TF_TensorData(y))[i] == WIDTH);
  counter_run(&y, &total, status);
  CHECK(TF_GetCode(status) == TF_OK);
  float found = *(float*)TF_TensorData(total);
  TF_DeleteTensor(x), TF_DeleteTensor(y), TF_DeleteTensor(total), TF_DeleteStatus(status);
  return found;
}

static void* work(void* unused) {
  for (int n = 0; n < CALLS; n++) call_both(1 + n * 7 % 90);
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  wide_set_threads(3);
  for (int n = 0; n < THREADS; n++) pthread_create(threads + n, NULL, work, NULL);
  int outcome;
  if (!fork()) alarm(60), _exit(call_both(80) < WIDTH);
  CHECK(wait(&outcome) > 0 && outcome == 0);
  for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
  CHECK(call_both(1) == WIDTH * (THREADS * CALLS + 1));

  TF_Status* status = TF_NewStatus();
  TF_Tensor *none = NULL, *output = (TF_Tensor*)status;
  wide_run(&none, &output, status);
  CHECK(TF_GetCode(status) == TF_INVALID_ARGUMENT && !output);
  CHECK(wide_signature(0)->run == wide_run && !wide_signature(wide_num_signatures()) && wide_instruction_set());
  TF_DeleteStatus(status);
  for (int n = 1; n < counter_num_signatures(); n++) printf("%s\n", counter_signature(n)->name);
  return 0;
}
