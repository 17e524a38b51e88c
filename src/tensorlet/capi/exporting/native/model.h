// The tables that the generated C file fills in. `encoding.py` and `constants.py` say what the streams in DATA hold.
#ifndef TENSORLET_MODEL_H_
#define TENSORLET_MODEL_H_

#include "running.h"

#define HIDDEN __attribute__((visibility("hidden")))

typedef void Kernel(const int64_t* arguments, void* const* bases, int64_t begin, int64_t end, void* scratch);

enum { MOST_RANK = 254 };

// Where a program's three streams start in DATA.
typedef struct Region {
  int64_t pattern, formulas, body;
} Region;

typedef struct Regions {
  int count;
  const Region* each;
} Regions;

// The code for one instruction set, with the regions of each signature.
typedef struct Variant {
  const char* name;
  bool (*is_supported)(void);
  const Regions* regions;
} Variant;

// A signature's values are its inputs, and then the variables that it uses.
typedef struct Entry {
  const int* same_as;  // for each input, the first that stands for the same tensor
  int read_count;
  const int* read;  // the inputs that its programs take
  int variable_count;
  const int* variables;
  bool is_stateful;
} Entry;

#endif  // TENSORLET_MODEL_H_
