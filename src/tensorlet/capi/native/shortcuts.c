// Finds a call's shortcut, and runs it. Nothing here takes a lock, and Python alone fills and empties the slots.
#include "shortcuts.h"

#include "running.c"

enum { STOPPED = OUT_OF_MEMORY - 1 };  // at a pause, for the reason that the status gives
enum { MOST_TENSORS_IN_ARENA = 4 };  // as in compiler/running/measuring.py

static _Atomic(TL_Shortcut*) slots[TL_SLOTS];
static _Thread_local TL_Lookup* current;

void tl_push_lookup(TL_Lookup* lookup) {
  lookup->outer = current;
  current = lookup;
}

void tl_pop_lookup(TL_Lookup* lookup) { current = lookup->outer; }
TL_Lookup* tl_current_lookup(void) { return current; }
void tl_fill_slot(size_t slot, TL_Shortcut* shortcut) { slots[slot] = shortcut; }

void tl_add_bytes(TL_Lookup* lookup, const void* bytes, size_t count) {
  if (count > 8 * (TL_KEY_WORDS - lookup->length)) lookup->length = 0;
  if (!lookup->length || !count) return;
  lookup->key[lookup->length + WORDS(count) - 1] = 0;
  memcpy(lookup->key + lookup->length, bytes, count);
  lookup->length += WORDS(count);
}

static size_t bytes_of(const TF_Tensor* tensor) {
  return TF_TensorElementCount(tensor) * TF_DataTypeSize(tensor->dtype);
}

static bool is_usable(const TF_Tensor* tensor) {
  if (tensor->dtype == TF_STRING)
    return tl_fits(tensor->dims, tensor->rank, sizeof(TF_TString), tensor->storage->length);
  return tensor->dtype == TF_RESOURCE ? tensor->storage->object != NULL : TF_DataTypeSize(tensor->dtype) > 0;
}

void tl_pin(TL_Lookup* lookup, const int* pinned, int count) {
  for (int i = 0; i < count; i++) {
    const TF_Tensor* input = lookup->inputs[pinned[i]];
    add_word(lookup, pinned[i]);
    tl_add_bytes(lookup, input->storage->data, bytes_of(input));
  }
}

// A resource is compiled in, so its identity counts.
static void add_form(TL_Lookup* lookup, const TF_Tensor* tensor) {
  if (!tensor || !is_usable(tensor)) {
    lookup->length = 0;
    return;
  }
  add_word(lookup, (uint64_t)tensor->dtype << 32 | tensor->rank);
  for (int i = 0; i < tensor->rank; i++) add_word(lookup, tensor->dims[i]);
  if (tensor->dtype == TF_RESOURCE) add_word(lookup, (uintptr_t)tensor->storage->object);
}

size_t tl_first_slot(const uint64_t* key, size_t length) {
  uint64_t hash = 0;
  for (size_t i = 0; i < length; i++) hash = ((hash << 23 | hash >> 41) ^ key[i]) * 0x9E3779B97F4A7C15;
  return (hash >> 32) * (TL_SLOTS / TL_WAYS) >> 32 << __builtin_ctz(TL_WAYS);
}

// The caller is marked as using a shortcut before it reads it, and that only counts if the slot still holds it then.
static TL_Shortcut* find(Caller* caller, const TL_Lookup* lookup) {
  if (!lookup->length) return NULL;
  _Atomic(TL_Shortcut*)* ways = slots + tl_first_slot(lookup->key, lookup->length);
  for (int i = 0; i < TL_WAYS; i++) {
    TL_Shortcut* shortcut = ways[i];
    if (!shortcut) continue;
    caller->using = shortcut;
    if (ways[i] == shortcut && shortcut->key_length == lookup->length &&
        !memcmp(shortcut->key, lookup->key, 8 * lookup->length)) {
      return __atomic_load_n(shortcut->changes, __ATOMIC_ACQUIRE) == shortcut->made_at ? shortcut : NULL;
    }
  }
  return NULL;
}

// A thread that is already using one has come here from a pause, through Python.
static Caller* free_caller(void) {
  Caller* caller = tl_caller();
  return caller && !caller->using ? caller : NULL;
}

static void leave(Caller* caller) { atomic_store_explicit(&caller->using, NULL, memory_order_release); }

bool tl_is_known(TL_Lookup* lookup) {
  Caller* caller = free_caller();
  if (!caller) return false;
  bool found = find(caller, lookup);
  leave(caller);
  return found;
}

static int64_t enter_and_poll(int64_t* table, char* arena) {
  Caller* caller = tl_caller();
  const TL_Shortcut* shortcut = caller->using;
  if (shortcut->registers) {
    int64_t* registers = table + shortcut->table_words;
    if ((registers[R_LOWEST_TEXT] - registers[R_HEAP]) / MOST_TENSORS_IN_ARENA > registers[R_MOST_BYTES]) return FAILED;
  }
  int64_t outcome;
  while ((outcome = shortcut->enter(table, arena)) == PAUSED) {
    shell_poll(shortcut, caller->status);
    if (TF_GetCode(caller->status) != TF_OK) return STOPPED;
  }
  return outcome;
}

// Gives the call a table and registers of its own.
static bool copy_table(const TL_Shortcut* shortcut, Workspace* workspace, Ready* ready) {
  bool is_there = workspace->serial == shortcut->serial;
  workspace->serial = 0;
  if (!reserve(&workspace->copies, 8 * (shortcut->table_words + shortcut->register_words))) return false;
  ready->table = (int64_t*)workspace->copies.data;
  ready->registers = ready->table + shortcut->table_words;
  if (!is_there) memcpy(ready->table, shortcut->table, 8 * shortcut->table_words);
  if (!is_there) memcpy(ready->registers, shortcut->registers, 8 * shortcut->register_words);
  workspace->serial = shortcut->serial;
  return true;
}

// The outputs that are not NULL are the caller's to delete, whatever the outcome.
static int64_t compute(Caller* caller, const TL_Shortcut* shortcut, TF_Tensor* const* inputs, TF_Tensor** outputs) {
  Workspace* workspace = tl_take_workspace(caller, shortcut);
  if (!workspace) return OUT_OF_MEMORY;
  TF_Tensor* operands[shortcut->operand_count + 1];
  for (int i = 0; i < shortcut->operand_count; i++) operands[i] = inputs[shortcut->operands[i]];
  Ready ready = {enter_and_poll, (int64_t*)shortcut->table, NULL, shortcut->table, shortcut->forms,
                 shortcut->output_count};
  bool is_ready = !shortcut->registers || copy_table(shortcut, workspace, &ready);
  int64_t outcome = is_ready ? run_ready(&ready, &workspace->memory, operands, outputs) : OUT_OF_MEMORY;
  tl_return_workspace(caller, workspace);
  if (shortcut->registers && outcome == DONE) caller->runs++;
  if (shortcut->registers && outcome == FAILED) shell_count_runs(shortcut, caller->runs), caller->runs = 0;
  return outcome;
}

static TF_Tensor* copy_of(const TF_Tensor* tensor) {
  bool has_strings = tensor->dtype == TF_STRING;
  TF_Tensor* copy = new_tensor(tensor->dtype, tensor->dims, tensor->rank, has_strings ? NULL : tensor->storage->data);
  for (int64_t i = 0, count = copy && has_strings ? TF_TensorElementCount(copy) : 0; i < count; i++) {
    const TF_TString* string = (TF_TString*)tensor->storage->data + i;
    TF_StringCopy((TF_TString*)copy->storage->data + i, TF_StringGetDataPointer(string), TF_StringGetSize(string));
  }
  return copy;
}

// A new reference, or NULL.
static TF_Tensor* result_of(const TL_Result* result, TF_Tensor* const* inputs, bool shareable, TF_Tensor** computed) {
  if (result->origin == TL_COMPUTED) return computed[result->source];
  if (result->origin == TL_CONSTANT) return copy_of(result->tensor);
  if (result->origin == TL_COPY_OF_OUTPUT) return copy_of(computed[result->source]);
  if (result->origin == TL_COPY_OF_INPUT) return copy_of(inputs[result->source]);
  Storage* storage = inputs[result->source]->storage;
  if (!shareable || storage->length != result->tensor->storage->length) return NULL;
  atomic_fetch_add(&storage->references, 1);
  return tl_tensor_on(storage, result->tensor->dtype, result->tensor->dims, result->tensor->rank);
}

// A program changes nothing but its outputs. So if it fails, Python can do the call again, and word the error.
static int64_t run(Caller* caller, const TL_Shortcut* shortcut, TF_Tensor* const* inputs, bool shareable,
                   TF_Tensor** outputs) {
  TF_Tensor *computed[shortcut->output_count + 1], *results[shortcut->result_count + 1];
  memset(computed, 0, sizeof computed);
  int64_t outcome = shortcut->enter ? compute(caller, shortcut, inputs, computed) : DONE;
  int made = 0;
  for (; outcome == DONE && made < shortcut->result_count; made++) {
    if (!(results[made] = result_of(&shortcut->results[made], inputs, shareable, computed))) outcome = FAILED;
  }
  for (int i = 0; i < made; i++) {
    if (outcome == DONE) outputs[i] = results[i];
    if (outcome != DONE && shortcut->results[i].origin != TL_COMPUTED) TF_DeleteTensor(results[i]);
  }
  for (size_t i = 0; outcome != DONE && i < shortcut->output_count; i++) TF_DeleteTensor(computed[i]);
  return outcome;
}

bool tl_take_shortcut(TL_Lookup* lookup, TF_Tensor* const* inputs, int input_count, bool shareable, TF_Tensor** outputs,
                      int* count, TF_Status* status) {
  Caller* caller = status ? free_caller() : NULL;
  if (!caller || input_count < 0 || (input_count && !inputs)) lookup->length = 0;
  lookup->inputs = inputs;
  for (int i = 0; lookup->length && i < input_count; i++) add_form(lookup, inputs[i]);
  if (!(lookup->unpinned_length = lookup->length)) return false;
  TL_Shortcut* shortcut = find(caller, lookup);
  if (shortcut && shortcut->pinned_count) {
    tl_pin(lookup, shortcut->pinned, shortcut->pinned_count);
    shortcut = find(caller, lookup);
  }
  lookup->found = shortcut;
  bool taken = shortcut && shortcut->result_count <= *count;
  if (taken) {
    TF_SetStatus(caller->status = status, TF_OK, NULL);
    Timing timing = tl_begin_timing(caller, shortcut);
    int64_t outcome = run(caller, shortcut, inputs, shareable, outputs);
    if ((taken = outcome == DONE || outcome == STOPPED)) {
      tl_end_timing(timing, shortcut);
      *count = outcome == DONE ? shortcut->result_count : -1;
    }
  }
  leave(caller);
  return taken;
}
