// For the API functions that try C first, and otherwise call their shells.
#ifndef TENSORLET_SHORTCUTS_H_
#define TENSORLET_SHORTCUTS_H_

#include "internal.h"
#include "running.h"
#include "shared.h"

// Declares shell_NAME, which calls the shell. The build looks for these.
#define HAS_SHELL(name) __typeof__(name) shell_##name

#define WORDS(bytes) (((bytes) + 7) / 8)

static inline void begin_key(TL_Lookup* lookup, const void* first) {
  lookup->found = false;
  lookup->length = 1;
  lookup->key[0] = (uintptr_t)first;
}

// An empty key stays so.
static inline void add_word(TL_Lookup* lookup, uint64_t word) {
  if (lookup->length == TL_KEY_WORDS) lookup->length = 0;
  if (lookup->length) lookup->key[lookup->length++] = word;
}

void tl_add_bytes(TL_Lookup* lookup, const void* bytes, size_t count);

// Whether there is a shortcut for the key.
bool tl_is_known(TL_Lookup* lookup);

// Adds the inputs' types and shapes to the key, and runs its shortcut. False, with nothing done, if Python must do the
// call. If true, the status is set, and so are the outputs if `*count`, which was their room, is not negative.
// A view is only made of an input that is `shareable`.
bool tl_take_shortcut(TL_Lookup* lookup, TF_Tensor* const* inputs, int input_count, bool shareable, TF_Tensor** outputs,
                      int* count, TF_Status* status);

// These go around the call of a shell, which may offer a shortcut for the lookup.
void tl_push_lookup(TL_Lookup* lookup);
void tl_pop_lookup(TL_Lookup* lookup);

static inline bool is_handle(const TFE_TensorHandle* handle) { return handle && handle->tag == TL_HANDLE_TAG; }

static inline TFE_TensorHandle* retain(TFE_TensorHandle* handle) {
  __atomic_fetch_add(&handle->references, 1, __ATOMIC_RELAXED);
  return handle;
}

// Where a program runs.
typedef struct Workspace {
  Memory memory;
  Block copies;    // of a table and its registers
  int64_t serial;  // of the shortcut that they are from
} Workspace;

// What belongs to one thread. It outlives the thread, and another then takes it over.
typedef struct Caller {
  _Alignas(128) _Atomic(const TL_Shortcut*) using;
  atomic_bool is_taken;
  struct Caller* next;
  Workspace* workspace;
  TF_Status* status;  // of the run in progress
  int64_t runs;       // of programs with routines, since one last failed
  _Atomic(TL_Tally*) tallies[TL_METERS];
} Caller;

// NULL if memory runs out.
Caller* tl_caller(void);

// NULL if memory runs out.
Workspace* tl_take_workspace(Caller* caller, const TL_Shortcut* shortcut);
void tl_return_workspace(Caller* caller, Workspace* workspace);

typedef struct Timing {
  TL_Tally* tally;
  int weight;  // how many calls the time is to stand for, or 0 if this one is not timed
  double start;
} Timing;

// These go around a call that is counted, unless it is left to Python after all.
Timing tl_begin_timing(Caller* caller, const TL_Shortcut* shortcut);
void tl_end_timing(Timing timing, TL_Shortcut* shortcut);

#endif  // TENSORLET_SHORTCUTS_H_
