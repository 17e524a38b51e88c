// Runs one program's table on tensors. It calls only the public tensor functions, whichever library has them.
#ifndef TENSORLET_RUNNING_H_
#define TENSORLET_RUNNING_H_

#include "layout.h"  // generated: the numbers that the driver and the routines go by
#include "tensorflow/c/tf_tstring.h"

typedef struct Block {
  char* data;
  size_t size;
} Block;

// What one call at a time works in. It starts as zeros, and only grows.
typedef struct Memory {
  Block arena, strings;
} Memory;

// A table with values for its symbols.
typedef struct Ready {
  int64_t (*enter)(int64_t* table, char* arena);
  int64_t* table;
  // Only for a program with strings or measured extents. It changes them and its table, so each caller needs its own.
  int64_t* registers;
  const int64_t* original_table;
  // For each output: its type, its rank, the register of its place in the arena or else -1, and then its extents,
  // which for one in the arena are registers too.
  const int64_t* forms;
  int64_t output_count;
} Ready;

enum { OUT_OF_MEMORY = -1 };

#endif  // TENSORLET_RUNNING_H_
