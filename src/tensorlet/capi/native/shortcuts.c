// Finds a call's shortcut, and runs it. Nothing here takes a lock, and Python alone fills and empties the slots.
#include "shortcuts.h"

// As in compiler/llvm/driver.py.
enum { DONE, FAILED, PAUSED };
enum { RESUME, FIRST_BASE };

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

static size_t bytes_of(const TF_Tensor* tensor) { return TF_TensorElementCount(tensor) * TF_DataTypeSize(tensor->dtype); }

void tl_pin(TL_Lookup* lookup, const int* pinned, int count) {
  for (int i = 0; i < count; i++) {
    const TF_Tensor* input = lookup->inputs[pinned[i]];
    add_word(lookup, pinned[i]);
    tl_add_bytes(lookup, input->storage->data, bytes_of(input));
  }
}

// A resource is compiled in, so its identity counts.
static void add_form(TL_Lookup* lookup, const TF_Tensor* tensor) {
  if (!tensor || !(TF_DataTypeSize(tensor->dtype) || (tensor->dtype == TF_RESOURCE && tensor->storage->object))) {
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

// Gives PAUSED if the run was stopped at a pause, and then the status says why.
static int64_t compute(Caller* caller, const TL_Shortcut* shortcut, TF_Tensor* const* inputs, TF_Tensor** results,
                       TF_Status* status) {
  Storage* arena = tl_take_arena(caller, shortcut->arena_bytes);
  if (!arena) return FAILED;
  void **words = arena->data, **bases = words + FIRST_BASE + 1;
  words[RESUME] = NULL;
  *bases++ = words;
  for (int i = 0; i < shortcut->operand_count; i++) *bases++ = inputs[shortcut->operands[i]]->storage->data;
  for (int i = 0; i < shortcut->result_count; i++) {
    if (shortcut->results[i].origin == TL_COMPUTED) bases[shortcut->results[i].source] = results[i]->storage->data;
  }
  int64_t outcome;
  while ((outcome = shortcut->enter(shortcut->table, words)) == PAUSED) {
    shell_poll(shortcut, status);
    if (TF_GetCode(status) != TF_OK) break;
  }
  tl_return_arena(caller, arena);
  return outcome;
}

static const void* original(const TL_Result* result, TF_Tensor* const* inputs, TF_Tensor* const* results) {
  if (result->origin == TL_CONSTANT) return (void*)result->source;
  if (result->origin == TL_COPY_OF_INPUT) return inputs[result->source]->storage->data;
  return result->origin == TL_COPY_OF_RESULT ? results[result->source]->storage->data : NULL;
}

// A program changes nothing but its outputs. So if it fails, Python can do the call again, and word the error.
static int64_t run(Caller* caller, const TL_Shortcut* shortcut, TF_Tensor* const* inputs, bool shareable,
                   TF_Tensor** outputs, TF_Status* status) {
  TF_Tensor* results[shortcut->result_count + 1];
  int made = 0;
  for (; made < shortcut->result_count; made++) {
    const TL_Result* result = &shortcut->results[made];
    Storage* storage = NULL;
    if (result->origin != TL_VIEW_OF_INPUT) {
      storage = tl_allocate_storage(result->length);
    } else if (shareable && inputs[result->source]->storage->length == result->length) {
      storage = inputs[result->source]->storage;
      atomic_fetch_add(&storage->references, 1);
    }
    if (!(results[made] = tl_tensor_on(storage, result->dtype, result->dims, result->rank))) break;
  }
  int64_t outcome = made < shortcut->result_count ? FAILED : DONE;
  if (outcome == DONE && shortcut->enter) outcome = compute(caller, shortcut, inputs, results, status);
  for (int i = 0; i < made; i++) {
    const void* content = outcome == DONE ? original(&shortcut->results[i], inputs, results) : NULL;
    if (content) memcpy(results[i]->storage->data, content, shortcut->results[i].length);
    if (outcome != DONE) TF_DeleteTensor(results[i]);
  }
  if (outcome == DONE) memcpy(outputs, results, made * sizeof *results);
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
    TF_SetStatus(status, TF_OK, NULL);
    Timing timing = tl_begin_timing(caller, shortcut);
    int64_t outcome = run(caller, shortcut, inputs, shareable, outputs, status);
    if ((taken = outcome == DONE || outcome == PAUSED)) {
      tl_end_timing(timing, shortcut);
      *count = outcome == DONE ? shortcut->result_count : -1;
    }
  }
  leave(caller);
  return taken;
}
