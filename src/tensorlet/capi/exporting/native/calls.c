// A call of a signature: checks its inputs, finds the program for their shapes, runs it, and hands out its results.
#include <stdarg.h>
#include <sys/random.h>

// A signature's program, made ready for the shapes of its last call.
typedef struct Prepared {
  Block shapes, body, table;
  size_t shape_bytes;  // 0 until it is ready
  Ready ready;
  const int64_t *results, *messages;
} Prepared;

// A call takes one of these and puts it back, so there are as many as there have been simultaneous calls.
typedef struct Context {
  Memory memory;
  Block formulas;
  Prepared prepared[SIGNATURE_COUNT];
} Context;

enum { MOST_IDLE = 256, NO_PROGRAM = -2 };
static struct {
  _Alignas(128) _Atomic(Context*) context;
} idle[MOST_IDLE];
static _Thread_local unsigned my_idle_place;

static pthread_once_t started = PTHREAD_ONCE_INIT;
static const Variant* variant;
static TF_Tensor* variables[VARIABLE_COUNT + 1];
static pthread_mutex_t variables_lock = PTHREAD_MUTEX_INITIALIZER;

static void hold_locks(void) {
  pthread_mutex_lock(&variables_lock), pthread_mutex_lock(&derived_lock), pthread_mutex_lock(&pool_lock);
}

static void free_locks(void) {
  pthread_mutex_unlock(&pool_lock), pthread_mutex_unlock(&derived_lock), pthread_mutex_unlock(&variables_lock);
}

static void after_fork(void) { reset_pool(), free_locks(); }

static void start(void) {
  const char* asked = getenv("TENSORLET_ISA");
  for (const Variant* each = VARIANTS; each->name && !variant; each++) {
    if ((!asked || !*asked || !strcmp(asked, each->name)) && each->is_supported()) variant = each;
  }
  start_pool();
  pthread_atfork(hold_locks, free_locks, after_fork);
}

static Context* take_context(void) {
  for (unsigned n = 0; n < MOST_IDLE; n++) {
    unsigned place = (my_idle_place + n) % MOST_IDLE;
    Context* context = idle[place].context ? atomic_exchange(&idle[place].context, NULL) : NULL;
    if (context) return my_idle_place = place, context;
  }
  return calloc(1, sizeof(Context));
}

static void put_back(Context* context) {
  for (unsigned n = 0; n < MOST_IDLE; n++) {
    Context* none = NULL;
    if (atomic_compare_exchange_strong(&idle[my_idle_place].context, &none, context)) return;
    my_idle_place = (my_idle_place + 1) % MOST_IDLE;
  }
  for (Prepared* p = context->prepared; p < context->prepared + SIGNATURE_COUNT; p++)
    free(p->shapes.data), free(p->body.data), free(p->table.data);
  free(context->memory.arena.data), free(context->memory.strings.data), free(context->formulas.data), free(context);
}

// Messages.

__attribute__((format(printf, 3, 4))) static bool fail(TF_Status* status, TF_Code code, const char* format, ...) {
  va_list arguments;
  char* message;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) message = NULL;
  va_end(arguments);
  TF_SetStatus(status, code, message ? message : format);
  free(message);
  return false;
}

typedef struct FormText {
  char text[256];
} FormText;

// Such as "float32 [?, 3]". The extents are those of the tensor, or if there is none the `dims`.
static FormText form_text(TF_DataType dtype, int rank, const int64_t* dims, const TF_Tensor* tensor) {
  FormText form;
  bool is_known = (size_t)dtype < sizeof TYPE_NAMES / sizeof *TYPE_NAMES && TYPE_NAMES[dtype];
  char* at = form.text + sprintf(form.text, rank < 0 ? "%s" : "%s [", is_known ? TYPE_NAMES[dtype] : "another type");
  for (int axis = 0; axis < rank && at < form.text + sizeof form.text - 32; axis++) {
    long long extent = tensor ? TF_Dim(tensor, axis) : dims[axis];
    at += sprintf(at, extent < 0 ? "%s?" : "%s%lld", axis ? ", " : "", extent);
  }
  strcpy(at, rank < 0 ? "" : "]");
  return form;
}

static FormText form_of(const TF_Tensor* tensor) {
  return form_text(TF_TensorType(tensor), TF_NumDims(tensor), NULL, tensor);
}

static void refuse_shapes(const TL_SignatureInfo* info, const Entry* entry, TF_Tensor* const* inputs,
                          TF_Status* status) {
  char* list = NULL;
  size_t size;
  FILE* stream = open_memstream(&list, &size);
  for (int n = 0; stream && n < entry->read_count; n++)
    fprintf(stream, "%s'%s' %s", n ? ", " : "", info->inputs[entry->read[n]].name, form_of(inputs[n]).text);
  if (stream) fclose(stream);
  fail(status, TF_INVALID_ARGUMENT,
       "Signature '%s' does not take inputs of these shapes: %s. If the model does, export it again with --shape",
       info->name, list ? list : "");
  free(list);
}

// Inputs.

static size_t element_size(TF_DataType dtype) {
  return dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
}

static bool are_equal(const TF_Tensor* a, const TF_Tensor* b) {
  bool equal = TF_NumDims(a) == TF_NumDims(b);
  for (int axis = 0; equal && axis < TF_NumDims(a); axis++) equal = TF_Dim(a, axis) == TF_Dim(b, axis);
  int64_t count = TF_TensorElementCount(a);
  const TF_TString *x = TF_TensorData(a), *y = TF_TensorData(b);
  if (TF_TensorType(a) != TF_STRING) return equal && (!count || !memcmp(x, y, count * element_size(TF_TensorType(a))));
  for (; equal && count--; x++, y++) {
    size_t size = TF_TString_GetSize(x);
    equal = size == TF_TString_GetSize(y) && !memcmp(TF_TString_GetDataPointer(x), TF_TString_GetDataPointer(y), size);
  }
  return equal;
}

static bool check_inputs(const TL_SignatureInfo* info, const Entry* entry, TF_Tensor* const* inputs,
                         TF_Status* status) {
  for (int n = 0; n < info->num_inputs; n++) {
    const TL_TensorInfo* wanted = info->inputs + n;
    const TF_Tensor* tensor = inputs ? inputs[n] : NULL;
    if (!tensor)
      return fail(status, TF_INVALID_ARGUMENT, "Input '%s' of signature '%s' is NULL", wanted->name, info->name);
    bool fits = TF_TensorType(tensor) == wanted->dtype && (wanted->rank < 0 || TF_NumDims(tensor) == wanted->rank);
    for (int axis = 0; fits && axis < wanted->rank; axis++)
      fits = wanted->dims[axis] < 0 || wanted->dims[axis] == TF_Dim(tensor, axis);
    if (!fits) {
      return fail(status, TF_INVALID_ARGUMENT, "Input '%s' of signature '%s' must be %s, but is %s", wanted->name,
                  info->name, form_text(wanted->dtype, wanted->rank, wanted->dims, NULL).text, form_of(tensor).text);
    }
    if (TF_TensorByteSize(tensor) / element_size(wanted->dtype) < (size_t)TF_TensorElementCount(tensor)) {
      return fail(status, TF_INVALID_ARGUMENT, "Input '%s' of signature '%s' is %s, but has only %zu bytes",
                  wanted->name, info->name, form_of(tensor).text, TF_TensorByteSize(tensor));
    }
    if (entry->same_as[n] != n && !are_equal(tensor, inputs[entry->same_as[n]])) {
      return fail(status, TF_INVALID_ARGUMENT,
                  "Input '%s' of signature '%s' is the same tensor as '%s', but has another value", wanted->name,
                  info->name, info->inputs[entry->same_as[n]].name);
    }
  }
  return true;
}

// Finding a program. `shapes` has each input's rank and extents, and last the number of threads.

// Gives the number of symbols, with their values, or -1 if the region is not for such shapes.
static int match(const Region* region, const int64_t* shapes, int count, int64_t* symbols) {
  const uint8_t* at = DATA + region->pattern;
  int known = 0;
  if (read_plain(&at) != count - 1) return -1;
  for (int n = 0; n < count - 1; n++) {
    int tag;
    int64_t wanted = read_number(&at, &tag);
    if (tag == REGISTER && wanted == known) symbols[known++] = shapes[n];
    if (tag == REGISTER ? shapes[n] < 1 || shapes[n] != symbols[wanted] : shapes[n] != wanted) return -1;
  }
  symbols[known] = shapes[count - 1];
  return known + 1;
}

// The routine that programs use for measured extents also works out the symbols' formulas, and tests their guards.
static bool work_out(int64_t* formulas, int64_t* symbols, int count) {
  int64_t *registers = formulas + 1, *code = registers + formulas[0] + 1, returned, arena[FIRST_BASE + 1] = {0};
  int64_t arguments[] = {0, (intptr_t)symbols,
                         0, count,
                         0, (intptr_t)code,
                         0, code[-1],
                         0, (intptr_t)registers,
                         0, formulas[0],
                         0, 0,
                         0, 0,
                         0, 0,
                         0, 0,
                         0, (intptr_t)&returned};
  routine_calculate(arguments, (void**)(arena + FIRST_BASE), 0, 1, NULL);
  return !arena[RESUME];
}

static bool read_body(Prepared* prepared, int64_t* word) {
  Ready* ready = &prepared->ready;
  int64_t table_words = *word++;
  *ready = (Ready){.enter = driver_enter, .table = word, .original_table = word};
  word[POOL] = (intptr_t)pool;
  word += table_words;
  if (*word) {
    if (!reserve(&prepared->table, 8 * table_words)) return false;
    ready->table = memcpy(prepared->table.data, ready->original_table, 8 * table_words);
    ready->registers = word + 1;
    ready->registers[R_MOST_BYTES] = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  }
  word += 1 + *word;
  ready->forms = word + 2, ready->output_count = word[1];
  prepared->results = (word += 1 + *word) + 1;
  prepared->messages = word + 1 + *word;
  return true;
}

static int64_t prepare(int signature, Context* context, TF_Tensor* const* inputs) {
  Prepared* prepared = context->prepared + signature;
  int count = 1, read_count = ENTRIES[signature].read_count;
  for (int n = 0; n < read_count; n++) count += 1 + TF_NumDims(inputs[n]);
  if (count > MOST_RANK * read_count + 1) return NO_PROGRAM;
  int64_t shapes[count], symbols[count], *at = shapes;
  for (int n = 0; n < read_count; n++) {
    int rank = *at++ = TF_NumDims(inputs[n]);
    for (int axis = 0; axis < rank; axis++) *at++ = TF_Dim(inputs[n], axis);
  }
  *at = thread_count();
  if (prepared->shape_bytes == sizeof shapes && !memcmp(prepared->shapes.data, shapes, sizeof shapes)) return DONE;

  const Regions* regions = variant->regions + signature;
  for (const Region* region = regions->each; region < regions->each + regions->count; region++) {
    int known = match(region, shapes, count, symbols);
    if (known < 0) continue;
    int64_t *formulas = read_stream(region->formulas, NULL, &context->formulas), *body;
    if (!formulas) return OUT_OF_MEMORY;
    if (!work_out(formulas, symbols, known)) continue;
    prepared->shape_bytes = 0;
    if (!(body = read_stream(region->body, formulas + 1, &prepared->body)) || !read_body(prepared, body) ||
        !reserve(&prepared->shapes, sizeof shapes))
      return OUT_OF_MEMORY;
    memcpy(prepared->shapes.data, shapes, prepared->shape_bytes = sizeof shapes);
    return DONE;
  }
  return NO_PROGRAM;
}

// Variables and results.

// A type, a rank, an address and the extents.
static TF_Tensor* constant_tensor(const int64_t* form) {
  return new_tensor(form[0], form + 3, form[1], (void*)form[2]);
}

// A variable that has no stream is the place of an unseeded random op, and each call gets a new one.
static TF_Tensor* load_variable(int number, Block* block) {
  if (VARIABLES[number] < 0) {
    uint64_t place[3];
    return getrandom(place, sizeof place, 0) == sizeof place ? new_tensor(TF_UINT64, (int64_t[]){3}, 1, place) : NULL;
  }
  const int64_t* form = variables[number] ? NULL : read_stream(VARIABLES[number], NULL, block);
  return form ? variables[number] = constant_tensor(form) : variables[number];
}

static TF_Tensor* copy_of(const TF_Tensor* tensor) {
  TF_DataType dtype = TF_TensorType(tensor);
  int rank = TF_NumDims(tensor);
  int64_t* dims = malloc(8 * rank + 1);
  for (int axis = 0; dims && axis < rank; axis++) dims[axis] = TF_Dim(tensor, axis);
  TF_Tensor* copy = dims ? new_tensor(dtype, dims, rank, dtype == TF_STRING ? NULL : TF_TensorData(tensor)) : NULL;
  free(dims);
  for (int64_t i = 0; copy && dtype == TF_STRING && i < TF_TensorElementCount(tensor); i++) {
    const TF_TString* string = (TF_TString*)TF_TensorData(tensor) + i;
    TF_TString_Copy((TF_TString*)TF_TensorData(copy) + i, TF_TString_GetDataPointer(string),
                    TF_TString_GetSize(string));
  }
  return copy;
}

// The results are the signature's outputs, and then new values of variables. Either all are delivered, or none.
static bool deliver(const int64_t* word, TF_Tensor** values, int output_count, TF_Tensor** outputs) {
  int count = *word++, made = 0;
  TF_Tensor* results[count + 1];
  for (; made < count; made++) {
    int64_t kind = *word++;
    if (kind == CONSTANT) {
      results[made] = constant_tensor(word);
      word += 3 + word[1];
    } else {
      TF_Tensor** value = values + *word++;
      results[made] = kind == MOVED ? *value : copy_of(*value);
      if (kind == MOVED) *value = NULL;
    }
    if (!results[made]) break;
  }
  for (int n = 0; n < made; n++) {
    TF_Tensor* spent = results[n];
    if (made == count && n < output_count) outputs[n] = results[n], spent = NULL;
    if (made == count && n >= output_count) spent = variables[*word], variables[*word++] = results[n];
    if (spent) TF_DeleteTensor(spent);
  }
  return made == count;
}

static void report_failure(const Prepared* prepared, const Context* context, TF_Status* status) {
  const int64_t *pair = prepared->messages, row = ((int64_t*)context->memory.arena.data)[FIRST_BASE];
  while (*pair >= 0 && *pair != row) pair += 2;
  TF_SetStatus(status, TF_INVALID_ARGUMENT, (const char*)pair[1]);
}

static void run_in(Context* context, int signature, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status) {
  const TL_SignatureInfo* info = SIGNATURES + signature;
  const Entry* entry = ENTRIES + signature;
  const Prepared* prepared = context->prepared + signature;
  TF_Tensor* taken[entry->read_count + entry->variable_count + 1];
  for (int n = 0; n < entry->read_count; n++) taken[n] = inputs[entry->read[n]];
  int64_t outcome = prepare(signature, context, taken), made_count = outcome == DONE ? prepared->ready.output_count : 0;

  TF_Tensor *values[info->num_inputs + entry->variable_count + made_count + 1], **held = values + info->num_inputs;
  TF_Tensor** made = held + entry->variable_count;
  for (int n = 0; n < info->num_inputs; n++) values[n] = inputs[n];
  for (int n = 0; n < made_count; n++) made[n] = NULL;
  if (entry->is_stateful) pthread_mutex_lock(&variables_lock);
  for (int n = 0; n < entry->variable_count; n++) {
    taken[entry->read_count + n] = held[n] = load_variable(entry->variables[n], &context->formulas);
    if (!held[n]) outcome = OUT_OF_MEMORY;
  }
  if (outcome == DONE) {
    grow_pool(prepared->ready.table[THREADS]);
    outcome = run_ready(&prepared->ready, &context->memory, taken, made);
  }
  if (outcome == DONE && !deliver(prepared->results, values, info->num_outputs, outputs)) outcome = OUT_OF_MEMORY;
  if (entry->is_stateful) pthread_mutex_unlock(&variables_lock);
  for (int n = 0; n < entry->variable_count + made_count; n++) {
    if (held[n] && (n >= entry->variable_count || VARIABLES[entry->variables[n]] < 0)) TF_DeleteTensor(held[n]);
  }

  if (outcome == DONE) TF_SetStatus(status, TF_OK, "");
  if (outcome == FAILED) report_failure(prepared, context, status);
  if (outcome == NO_PROGRAM) refuse_shapes(info, entry, taken, status);
  if (outcome == OUT_OF_MEMORY) fail(status, TF_RESOURCE_EXHAUSTED, "Signature '%s' needs too much memory", info->name);
}

static void call(int signature, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status) {
  const TL_SignatureInfo* info = SIGNATURES + signature;
  for (int n = 0; outputs && n < info->num_outputs; n++) outputs[n] = NULL;
  pthread_once(&started, start);
  if (!variant) {
    fail(status, TF_FAILED_PRECONDITION,
         "This processor, or TENSORLET_ISA, allows none of the model's instruction sets: %s", VARIANT_NAMES);
  } else if (info->num_outputs && !outputs) {
    fail(status, TF_INVALID_ARGUMENT, "The outputs of signature '%s' are NULL", info->name);
  } else if (check_inputs(info, ENTRIES + signature, inputs, status)) {
    Context* context = take_context();
    if (context) run_in(context, signature, inputs, outputs, status), put_back(context);
    if (!context) fail(status, TF_RESOURCE_EXHAUSTED, "Out of memory");
  }
}

static const char* chosen_variant(void) {
  pthread_once(&started, start);
  return variant ? variant->name : NULL;
}
