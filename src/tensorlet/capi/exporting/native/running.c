// See running.h. Everything is static, so that any number of models can be linked into one program.
#include "running.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20, FIRST_HEAP = 1 << 18, STRING_HEAD = BYTES_DATA - BYTES_SIZE };

// The system would grant more than it has, and end the process on its use.
static bool fits_in_memory(size_t size) {
  return size < 1 << 26 || size / sysconf(_SC_PAGESIZE) < (size_t)sysconf(_SC_PHYS_PAGES);
}

static void* allocate(size_t size) {
  void* data;
  bool is_large = size >= 2 * HUGE_PAGE;
  if (!fits_in_memory(size) || posix_memalign(&data, is_large ? HUGE_PAGE : ALIGNMENT, size + !size)) return NULL;
  if (is_large) madvise(data, size, MADV_HUGEPAGE);
  return data;
}

// Gives the block at least `size` bytes. What it held may be lost.
static bool reserve(Block* block, size_t size) {
  if (block->data && size <= block->size) return true;
  free(block->data);
  block->data = allocate(size);
  block->size = block->data ? size : 0;
  return block->data;
}

static size_t string_room(size_t size) { return (STRING_HEAD + size + 7) & -8; }

// Lays a string out at the cursor as programs read it, and gives the address that they know it by.
static int64_t put_string(char** cursor, const void* data, size_t size) {
  char* place = *cursor;
  *(int64_t*)place = size;
  memcpy(place + STRING_HEAD, data, size);
  *cursor += string_room(size);
  return (intptr_t)place - BYTES_SIZE;
}

static void delete_strings(void* data, size_t length, void* unused) {
  for (size_t i = 0; i < length / sizeof(TF_TString); i++) TF_TString_Dealloc((TF_TString*)data + i);
  free(data);
}

// A new tensor. Its elements are copied from `source` as a program holds them, unless that is NULL.
static TF_Tensor* new_tensor(TF_DataType dtype, const int64_t* dims, int rank, const void* source) {
  size_t length = dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
  for (int axis = 0; axis < rank; axis++) {
    if (__builtin_mul_overflow(length, dims[axis], &length)) return NULL;
  }
  if (dtype != TF_STRING) {
    TF_Tensor* tensor = fits_in_memory(length) ? TF_AllocateTensor(dtype, dims, rank, length) : NULL;
    if (tensor && source && length) memcpy(TF_TensorData(tensor), source, length);
    return tensor;
  }
  TF_TString* strings = allocate(length);
  if (!strings) return NULL;
  for (size_t i = 0; i < length / sizeof *strings; i++) {
    const char* string = source ? ((char* const*)source)[i] : NULL;
    TF_TString_Init(strings + i);
    if (string) TF_TString_Copy(strings + i, string + BYTES_DATA, *(const int64_t*)(string + BYTES_SIZE));
  }
  return TF_NewTensor(dtype, dims, rank, strings, length, delete_strings, NULL);
}

// Where the program finds each input. Strings are copied into the block.
static bool locate_inputs(TF_Tensor* const* inputs, int count, Block* block, void** places) {
  size_t room = 0;
  for (int n = 0; n < count; n++) {
    places[n] = TF_TensorData(inputs[n]);
    int64_t strings = TF_TensorType(inputs[n]) == TF_STRING ? TF_TensorElementCount(inputs[n]) : 0;
    for (int64_t i = 0; i < strings; i++) room += 8 + string_room(TF_TString_GetSize((TF_TString*)places[n] + i));
  }
  if (!room) return true;
  if (!reserve(block, room)) return false;
  char* cursor = block->data;
  for (int n = 0; n < count; n++) {
    if (TF_TensorType(inputs[n]) != TF_STRING) continue;
    const TF_TString* strings = places[n];
    int64_t *addresses = places[n] = cursor, elements = TF_TensorElementCount(inputs[n]);
    cursor += 8 * elements;
    for (int64_t i = 0; i < elements; i++)
      addresses[i] = put_string(&cursor, TF_TString_GetDataPointer(strings + i), TF_TString_GetSize(strings + i));
  }
  return true;
}

// A program that finds its arena too small has had no effect, and starts again in a larger one.
static int64_t run_table(const Ready* ready, Block* arena, void* const* places, int count) {
  int64_t *registers = ready->registers, fixed = ready->table[ARENA_SIZE], status;
  for (size_t size = fixed + (registers ? FIRST_HEAP : 0); reserve(arena, size);) {
    int64_t* words = (int64_t*)arena->data;
    words[RESUME] = 0;
    words[FIRST_BASE + 1] = (intptr_t)words;
    memcpy(words + FIRST_BASE + 2, places, count * sizeof *places);
    if (registers) registers[R_TOP] = fixed, registers[R_LOWEST_TEXT] = arena->size, registers[R_MISSING] = 0;
    while ((status = ready->enter(ready->table, arena->data)) == PAUSED) continue;
    if (status == DONE || !registers || !registers[R_MISSING]) return status;
    size_t needed = registers[R_TOP] + arena->size - registers[R_LOWEST_TEXT] + registers[R_MISSING];
    size = (needed + (fits_in_memory(4 * needed) ? 3 * (needed - fixed) : needed / 8) + ALIGNMENT) & -ALIGNMENT;
  }
  return OUT_OF_MEMORY;
}

// Gives DONE, FAILED or OUT_OF_MEMORY. Whichever it is, the caller deletes the outputs that are not NULL.
// The workers that the table wants must have been started.
static int64_t run_ready(const Ready* ready, Memory* memory, TF_Tensor* const* inputs, TF_Tensor** outputs) {
  int given = ready->table[INPUTS], count = given + ready->output_count;
  void* places[count + 3];
  int64_t unused;
  memset(outputs, 0, ready->output_count * sizeof *outputs);
  if (!locate_inputs(inputs, given, &memory->strings, places)) return OUT_OF_MEMORY;
  const int64_t* form = ready->forms;
  for (int n = 0; n < ready->output_count; n++, form += 3 + form[1]) {
    if (form[2] < 0 && !(outputs[n] = new_tensor(form[0] == TF_STRING ? TF_INT64 : form[0], form + 3, form[1], NULL)))
      return OUT_OF_MEMORY;
    places[given + n] = outputs[n] ? TF_TensorData(outputs[n]) : &unused;
  }
  places[count] = ready->registers, places[count + 1] = ready->table, places[count + 2] = (void*)ready->original_table;
  int64_t status = run_table(ready, &memory->arena, places, count + (ready->registers ? 3 : 0));
  form = ready->forms;
  for (int n = 0; n < ready->output_count && status == DONE; n++, form += 3 + form[1]) {
    if (form[2] < 0 && form[0] != TF_STRING) continue;
    int64_t dims[form[1] + 1];
    for (int axis = 0; axis < form[1]; axis++)
      dims[axis] = outputs[n] ? form[3 + axis] : ready->registers[form[3 + axis]];
    TF_Tensor* addresses = outputs[n];
    outputs[n] = new_tensor(form[0], dims, form[1],
                            addresses ? places[given + n] : memory->arena.data + ready->registers[form[2]]);
    if (addresses) TF_DeleteTensor(addresses);
    if (!outputs[n]) status = OUT_OF_MEMORY;
  }
  return status;
}
