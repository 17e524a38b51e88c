// The structs that both C and Python read, and their functions. Python reaches these through `lib`.
#ifndef TENSORLET_SHARED_H_
#define TENSORLET_SHARED_H_

#include "tensorflow/c/eager/c_api_experimental.h"

// Shortcuts, by which a call that has been planned runs without Python. capi/shortcuts.py makes and drops them.

enum { TL_KEY_WORDS = 1024, TL_SLOTS = 8192, TL_WAYS = 4, TL_METERS = 512, TL_BUCKETS = 32 };

// One call's search for its shortcut. The key has all that decides what the call does, and is empty if it is too long.
typedef struct TL_Lookup {
  struct TL_Lookup* outer;
  TF_Tensor* const* inputs;
  bool found;
  size_t length, unpinned_length;
  uint64_t key[TL_KEY_WORDS];
} TL_Lookup;

typedef enum { TL_COMPUTED, TL_CONSTANT, TL_COPY_OF_OUTPUT, TL_COPY_OF_INPUT, TL_VIEW_OF_INPUT } TL_Origin;

typedef struct TL_Result {
  TL_Origin origin;
  int source;               // the number of the program's output, or of the input
  const TF_Tensor* tensor;  // the constant, or one of the view's type and shape
} TL_Result;

typedef struct TL_Shortcut {
  const uint64_t* key;
  size_t key_length;
  const int64_t* changes;  // it holds while this still has the value `made_at`
  int64_t made_at;
  int64_t serial;  // no two have the same, and none has 0
  // If the values of some inputs matter, it only lists those, to be added to the key.
  const int* pinned;
  int pinned_count;
  // As in exporting/native/running.h, but calls only change copies. `enter` is NULL if there is nothing to compute.
  int64_t (*enter)(int64_t* table, char* arena);
  const int64_t *table, *registers, *forms;
  size_t table_words, register_words, output_count;
  const int* operands;  // the numbers of the inputs that the program takes
  int operand_count;
  const TL_Result* results;
  int result_count;
  int meter;  // negative if calls are not counted
  bool is_quick;
} TL_Shortcut;

// The lookup of the call whose shell this thread is in.
TL_Lookup* tl_current_lookup(void);

// Adds the values of some inputs to the key.
void tl_pin(TL_Lookup* lookup, const int* pinned, int count);

// The first of the TL_WAYS slots in which a key is looked for.
size_t tl_first_slot(const uint64_t* key, size_t length);

// What a slot held before may be freed once it is no longer in use.
void tl_fill_slot(size_t slot, TL_Shortcut* shortcut);
bool tl_is_in_use(const TL_Shortcut* shortcut);

void tl_free_idle_workspaces(void);

// Called when a long program pauses. An error ends the run.
void shell_poll(const TL_Shortcut* shortcut, TF_Status* status);

// Called when a program with routines has failed, after about so many runs.
void shell_count_runs(const TL_Shortcut* shortcut, int64_t runs);

// The calls that shortcuts have made under one label, and the times of those that were timed.
typedef struct TL_Tally {
  int64_t calls;
  int64_t buckets[TL_BUCKETS];
  double min, max, sum, squares;
} TL_Tally;

// The arguments are those of monitoring/reports.py. The limits are kept, and the last is beyond any time.
void tl_set_timing(const double* limits, int stride, double quick_seconds);

// Adds all threads' tallies to `total`.
void tl_add_tallies(int meter, TL_Tally* total);

// Eager tensor handles and ops.

// A deleted one loses its tag.
enum { TL_HANDLE_TAG = 0x68616e64, TL_OP_TAG = 0x6f706572 };

// Without an `object`, the tensor is the handle's value. With one it is for shortcuts to read, and may be NULL.
struct TFE_TensorHandle {
  TF_Tensor* tensor;
  void* object;  // see capi/handles.py
  int tag;
  int references;
  TF_DataType dtype;
  bool is_readable;
};

// Takes over the tensor and the object, unless memory runs out.
TFE_TensorHandle* tl_new_handle(TF_DataType dtype, TF_Tensor* tensor, void* object);

// What an op has been told. A record is followed by its name and its data, each padded to whole words.
typedef enum {
  TL_NAME, TL_DEVICE, TL_INPUT, TL_INPUT_LIST, TL_EXECUTED, TL_STRING, TL_INT, TL_FLOAT, TL_BOOL, TL_TYPE, TL_SHAPE,
  TL_FUNCTION_NAME, TL_INT_LIST, TL_FLOAT_LIST, TL_BOOL_LIST, TL_TYPE_LIST, TL_PROTO
} TL_RecordKind;

typedef struct TL_Record {
  uint32_t kind;
  uint16_t name_bytes, data_bytes;
} TL_Record;

// Its journal is the context's address, and then records. Once it has a builder, that stands in the journal's place.
struct TFE_Op {
  void* builder;
  TFE_TensorHandle** inputs;
  int tag;
  int input_count, input_room;
  bool has_run;
  TFE_TensorHandle* first_inputs[8];
  size_t length;
  uint64_t journal[96];
};

TFE_Op* tl_new_op(void* builder);

// False if memory runs out.
bool tl_hold_input(TFE_Op* op, TFE_TensorHandle* input);

// Drops the inputs. The op keeps its attrs.
void tl_finish_op(TFE_Op* op);

// Whether the last record of the journal that is the lookup's key is good. If so, that is remembered.
bool shell_approve(TL_Lookup* lookup);

// Gives back a handle's object or an op's builder.
void shell_release(void* object);

// Counts the contexts in which this thread has set an async executor. While there is one, its ops take no shortcut.
void tl_count_async(int change);

#endif  // TENSORLET_SHARED_H_
