// Eager ops. An op only writes down what it is told, in a journal, which is also the key of its shortcut.
//
// Python reads the journal when it needs to (shells/eager/journals.py). It is asked once about each call that could
// fail. What cannot be written down goes to the function's shell, which gives the op a builder in the journal's place.
#include "shortcuts.h"

HAS_SHELL(TFE_NewOp);
HAS_SHELL(TFE_DeleteOp);
HAS_SHELL(TFE_OpReset);
HAS_SHELL(TFE_OpSetDevice);
HAS_SHELL(TFE_OpAddInput);
HAS_SHELL(TFE_OpAddInputList);
HAS_SHELL(TFE_OpSetAttrString);
HAS_SHELL(TFE_OpSetAttrInt);
HAS_SHELL(TFE_OpSetAttrFloat);
HAS_SHELL(TFE_OpSetAttrBool);
HAS_SHELL(TFE_OpSetAttrType);
HAS_SHELL(TFE_OpSetAttrShape);
HAS_SHELL(TFE_OpSetAttrFunctionName);
HAS_SHELL(TFE_OpSetAttrIntList);
HAS_SHELL(TFE_OpSetAttrFloatList);
HAS_SHELL(TFE_OpSetAttrBoolList);
HAS_SHELL(TFE_OpSetAttrTypeList);
HAS_SHELL(TFE_OpSetAttrValueProto);
HAS_SHELL(TFE_Execute);

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MOST_TENSORS = 256 };  // of a shortcut's inputs, and of its outputs

static _Thread_local int async_contexts;

void tl_count_async(int change) { async_contexts += change; }

static bool is_op(const TFE_Op* op) { return op && op->tag == TL_OP_TAG; }
static bool keeps_journal(const TFE_Op* op) { return is_op(op) && !op->builder; }

static size_t words_of(const uint64_t* record) {
  TL_Record head;
  memcpy(&head, record, sizeof head);
  return 1 + WORDS(head.name_bytes) + WORDS(head.data_bytes);
}

// A word is kept spare, for TL_EXECUTED.
static bool write_down(TFE_Op* op, TL_RecordKind kind, const char* name, const void* data, size_t data_bytes) {
  if (!keeps_journal(op) || !name || (data_bytes && !data) || data_bytes > sizeof op->journal) return false;
  size_t name_bytes = strlen(name), words = 1 + WORDS(name_bytes) + WORDS(data_bytes);
  if (op->length + words + (kind != TL_EXECUTED) > COUNT(op->journal)) return false;
  uint64_t* record = op->journal + op->length;
  record[WORDS(name_bytes)] = record[words - 1] = 0;
  memcpy(record, &(TL_Record){kind, name_bytes, data_bytes}, sizeof(TL_Record));
  memcpy(record + 1, name, name_bytes);
  if (data_bytes) memcpy(record + 1 + WORDS(name_bytes), data, data_bytes);
  // An op that is used again may be given its attrs again, and their first values stand.
  for (uint64_t* old = op->journal + 1; op->has_run && kind != TL_DEVICE && old < record; old += words_of(old)) {
    if (*old == *record && !memcmp(old, record, 8 * words)) return true;
  }
  op->length += words;
  return true;
}

static void copy_journal(TL_Lookup* lookup, const TFE_Op* op) {
  lookup->found = false;
  lookup->length = op->length;
  memcpy(lookup->key, op->journal, 8 * op->length);
}

// For what may be refused at once.
static bool write_approved(TFE_Op* op, TL_RecordKind kind, const char* name, const void* data, size_t data_bytes,
                           TF_Status* status) {
  size_t before = is_op(op) ? op->length : 0;
  if (!write_down(op, kind, name, data, data_bytes)) return false;
  TL_Lookup lookup;
  copy_journal(&lookup, op);
  bool approved = op->length == before || tl_is_known(&lookup) || shell_approve(&lookup);
  if (!approved) op->length = before;
  TF_SetStatus(status, TF_OK, NULL);
  return approved;
}

static void start(TFE_Op* op, void* builder, uint64_t context) {
  op->builder = builder;
  op->inputs = op->first_inputs;
  op->tag = TL_OP_TAG;
  op->input_count = 0;
  op->input_room = COUNT(op->first_inputs);
  op->has_run = false;
  op->length = 1;
  op->journal[0] = context;
}

static void drop_inputs(TFE_Op* op) {
  while (op->input_count) TFE_DeleteTensorHandle(op->inputs[--op->input_count]);
}

static void end(TFE_Op* op) {
  drop_inputs(op);
  if (op->inputs != op->first_inputs) free(op->inputs);
  if (op->builder) shell_release(op->builder);
}

TFE_Op* tl_new_op(void* builder) {
  TFE_Op* op = malloc(sizeof *op);
  if (op) start(op, builder, 0);
  return op;
}

TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  TFE_Op* op = tl_new_op(NULL);
  if (op) op->journal[0] = (uintptr_t)context;
  if (write_approved(op, TL_NAME, name, NULL, 0, status)) return op;
  free(op);
  return shell_TFE_NewOp(context, name, status);
}

void TFE_DeleteOp(TFE_Op* op) {
  if (!is_op(op)) return shell_TFE_DeleteOp(op);
  end(op);
  *(volatile int*)&op->tag = 0;
  free(op);
}

void TFE_OpReset(TFE_Op* op, const char* name, const char* device, TF_Status* status) {
  TFE_Op fresh;
  start(&fresh, NULL, is_op(op) ? op->journal[0] : 0);
  if (!write_approved(&fresh, TL_NAME, name, NULL, 0, status)) return shell_TFE_OpReset(op, name, device, status);
  end(op);
  start(op, NULL, fresh.journal[0]);
  memcpy(op->journal, fresh.journal, 8 * (op->length = fresh.length));
  if (device && *device) TFE_OpSetDevice(op, device, status);
}

// Whether the latest device in the journal is this one.
static bool has_device(const TFE_Op* op, const char* name) {
  bool has = false;
  for (const uint64_t* record = op->journal + 1; record < op->journal + op->length; record += words_of(record)) {
    TL_Record head;
    memcpy(&head, record, sizeof head);
    if (head.kind == TL_DEVICE) has = head.name_bytes == strlen(name) && !memcmp(record + 1, name, head.name_bytes);
  }
  return has;
}

void TFE_OpSetDevice(TFE_Op* op, const char* name, TF_Status* status) {
  if (keeps_journal(op) && has_device(op, name ?: "")) return TF_SetStatus(status, TF_OK, NULL);
  if (!write_approved(op, TL_DEVICE, name ?: "", NULL, 0, status)) shell_TFE_OpSetDevice(op, name, status);
}

static bool make_room(TFE_Op* op, int more) {
  if (more <= op->input_room - op->input_count) return true;
  size_t room = 2 * ((size_t)op->input_count + more);
  TFE_TensorHandle** inputs = room <= __INT_MAX__ ? malloc(room * sizeof *inputs) : NULL;
  if (!inputs) return false;
  memcpy(inputs, op->inputs, op->input_count * sizeof *inputs);
  if (op->inputs != op->first_inputs) free(op->inputs);
  op->inputs = inputs;
  op->input_room = room;
  return true;
}

bool tl_hold_input(TFE_Op* op, TFE_TensorHandle* input) {
  if (!make_room(op, 1)) return false;
  op->inputs[op->input_count++] = retain(input);
  return true;
}

void tl_finish_op(TFE_Op* op) {
  drop_inputs(op);
  if (!op->has_run) write_down(op, TL_EXECUTED, "", NULL, 0);
  op->has_run = true;
}

// Inputs imply attrs by their types, but only until the op has run.
void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  bool noted = keeps_journal(op) && is_handle(input) && make_room(op, 1) &&
               (op->has_run || write_down(op, TL_INPUT, "", &input->dtype, sizeof input->dtype));
  if (!noted) return shell_TFE_OpAddInput(op, input, status);
  tl_hold_input(op, input);
  TF_SetStatus(status, TF_OK, NULL);
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  TF_DataType types[MOST_TENSORS];
  bool noted = keeps_journal(op) && count >= 0 && count <= MOST_TENSORS && (inputs || !count) && make_room(op, count);
  for (int i = 0; noted && i < count; i++) {
    if ((noted = is_handle(inputs[i]))) types[i] = inputs[i]->dtype;
  }
  noted = noted && (op->has_run || write_approved(op, TL_INPUT_LIST, "", types, count * sizeof *types, status));
  if (!noted) return shell_TFE_OpAddInputList(op, inputs, count, status);
  for (int i = 0; i < count; i++) tl_hold_input(op, inputs[i]);
  TF_SetStatus(status, TF_OK, NULL);
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  if (!write_down(op, TL_STRING, name, value, length)) shell_TFE_OpSetAttrString(op, name, value, length);
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* value, size_t length) {
  if (!write_down(op, TL_FUNCTION_NAME, name, value, length)) shell_TFE_OpSetAttrFunctionName(op, name, value, length);
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  if (!write_down(op, TL_INT, name, &value, sizeof value)) shell_TFE_OpSetAttrInt(op, name, value);
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  if (!write_down(op, TL_FLOAT, name, &value, sizeof value)) shell_TFE_OpSetAttrFloat(op, name, value);
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  if (!write_down(op, TL_BOOL, name, &value, sizeof value)) shell_TFE_OpSetAttrBool(op, name, value);
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  if (!write_down(op, TL_TYPE, name, &value, sizeof value)) shell_TFE_OpSetAttrType(op, name, value);
}

// A negative count makes a size that no journal has room for.

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* items, int count) {
  if (!write_down(op, TL_INT_LIST, name, items, count * sizeof *items))
    shell_TFE_OpSetAttrIntList(op, name, items, count);
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* items, int count) {
  if (!write_down(op, TL_FLOAT_LIST, name, items, count * sizeof *items))
    shell_TFE_OpSetAttrFloatList(op, name, items, count);
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* items, int count) {
  if (!write_down(op, TL_BOOL_LIST, name, items, count * sizeof *items))
    shell_TFE_OpSetAttrBoolList(op, name, items, count);
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* items, int count) {
  if (!write_down(op, TL_TYPE_LIST, name, items, count * sizeof *items))
    shell_TFE_OpSetAttrTypeList(op, name, items, count);
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank, TF_Status* status) {
  if (!write_approved(op, TL_SHAPE, name, dims, rank * sizeof *dims, status))
    shell_TFE_OpSetAttrShape(op, name, dims, rank, status);
}

void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* name, const void* proto, size_t length, TF_Status* status) {
  if (!write_approved((TFE_Op*)op, TL_PROTO, name, proto, length, status))
    shell_TFE_OpSetAttrValueProto(op, name, proto, length, status);
}

// All or none. It takes over the tensors.
static bool wrap(TF_Tensor** tensors, int count, TFE_TensorHandle** handles) {
  int made = 0;
  while (made < count && (handles[made] = tl_new_handle(tensors[made]->dtype, tensors[made], NULL))) made++;
  for (int i = 0; made < count && i < count; i++) {
    i < made ? TFE_DeleteTensorHandle(handles[i]) : TF_DeleteTensor(tensors[i]);
  }
  return made == count;
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  TF_Tensor *inputs[MOST_TENSORS], *outputs[MOST_TENSORS];
  TL_Lookup lookup;
  lookup.length = 0;
  if (keeps_journal(op) && results && count && !async_contexts && op->input_count <= MOST_TENSORS) {
    bool shareable = true;
    for (int i = 0; i < op->input_count; i++) {
      inputs[i] = op->inputs[i]->is_readable ? op->inputs[i]->tensor : NULL;
      shareable &= !op->inputs[i]->object;
    }
    copy_journal(&lookup, op);
    add_word(&lookup, ~(uint64_t)op->input_count);  // which no record begins with
    int made = *count < MOST_TENSORS ? *count : MOST_TENSORS;
    if (tl_take_shortcut(&lookup, inputs, op->input_count, shareable, outputs, &made, status) &&
        (made < 0 || wrap(outputs, made, results))) {
      if (made >= 0) *count = made;
      return tl_finish_op(op);
    }
  }
  tl_push_lookup(&lookup);
  shell_TFE_Execute(op, results, count, status);
  tl_pop_lookup(&lookup);
}
