// Sessions' runs that have been repeated: they need no Python, and nothing else about them differs.
#include <stdatomic.h>

#include "graphs.h"
#include "shortcuts.h"

static TF_Graph* g;
static TF_Session* session;
static TF_Output x, y, v, assign;

// y = x * v, where v is [2].
static void start(void) {
  if (session) end_session(session), TF_DeleteGraph(g);
  g = TF_NewGraph();
  x = placeholder(g, "x");
  v = variable(g, "v", DIMS(1), 1);
  y = binary(g, "Mul", "y", x, read_variable(g, "read", v));
  assign = binary(g, "AssignVariableOp", "assign", v, x);
  session = new_session(g);
  TF_Tensor* two = floats(DIMS(1), 1, (float[]){2});
  run_target(session, assign, x, two);
  TF_DeleteTensor(two);
  CHECK_OK();
}

static void set_v(float value) {
  TF_Tensor* tensor = floats(DIMS(1), 1, &value);
  run_target(session, assign, x, tensor);
  TF_DeleteTensor(tensor);
}

// With a status of its own. It checks every element.
static float multiplier(int length) {
  TF_Status* own = TF_NewStatus();
  TF_Tensor *fed = TF_AllocateTensor(TF_FLOAT, DIMS(length), 1, 4 * length), *result;
  for (int i = 0; i < length; i++) ((float*)TF_TensorData(fed))[i] = i + 1;
  TF_SessionRun(session, NULL, &x, &fed, 1, &y, &result, 1, NULL, 0, NULL, own);
  float *items = TF_TensorData(result), found = TF_Dim(result, 0) == length ? items[0] : NAN;
  for (int i = 0; i < length && !isnan(found); i++) found = items[i] == found * (i + 1) ? found : NAN;
  TF_DeleteTensor(fed), TF_DeleteTensor(result), TF_DeleteStatus(own);
  return found;
}

static void* doubles(void* unused) {
  for (int i = 0; i < OFTEN; i++) CHECK(multiplier(3) == 2 && multiplier(5) == 2 && multiplier(300000) == 2);
  return NULL;
}

CASE(a_repeated_run_needs_no_python) {
  start();
  doubles(NULL);
  CHECK(needs_no_python(doubles, NULL));
}

static void doubles_in_child(void) {
  doubles(NULL);
  CHECK(needs_no_python(doubles, NULL));
  set_v(7);
  CHECK(multiplier(3) == 7);
}

TENSORLET_CASE(nor_in_a_forked_child, "hangs") {
  CHECK(passes_in_child(doubles_in_child));
  doubles(NULL);
}

CASE(each_assignment_is_seen_at_once) {
  start();
  for (int value = 2; value < 7; value++) {
    for (int i = 0; i < 4 * OFTEN; i++) CHECK(multiplier(3) == value);
    set_v(value + 1);
  }
}

static atomic_int assigned;

static void* sees_no_old_value(void* unused) {
  for (int least; (least = assigned) > 0;) CHECK(multiplier(3) >= least);
  return NULL;
}

CASE(also_by_threads_that_are_running) {
  pthread_t threads[3];
  start();
  assigned = 2;
  for (int i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, sees_no_old_value, NULL);
  for (int value = 3; value < 6; value++) {
    for (int i = 0; i < OFTEN; i++) CHECK(multiplier(3) == value - 1);
    end_session(new_session(g));  // which ends the shortcuts that they are taking
    for (int i = 0; i < OFTEN; i++) CHECK(multiplier(3) == value - 1);
    set_v(value);
    assigned = value;
  }
  assigned = 0;
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

CASE(a_new_session_or_graph_may_have_an_old_address) {
  for (int i = 0; i < 6; i++) {
    TF_Graph* own = TF_NewGraph();
    TF_Output in = placeholder(own, "x"), out = unary(own, i % 2 ? "Neg" : "Square", "y", in);
    TF_Session* brief = new_session(own);
    for (int j = 0; j < 5; j++) CHECK_EQ(take(fetch(brief, out, in, scalar(3))), i % 2 ? -3 : 9);
    TF_CloseSession(brief, status);
    CHECK(!fetch(brief, out, in, scalar(3)));
    CHECK_CODE(TF_CANCELLED);
    TF_DeleteSession(brief, status);
    TF_DeleteGraph(own);
  }
}

static TF_Output shape, fetches[5];

static void* gives_each_kind_of_result(void* unused) {
  for (int i = 0; i < OFTEN; i++) {
    int rows = i % 2 ? 1 : 2;
    TF_Tensor *fed[] = {floats(DIMS(2), 1, (float[]){i, 1}), TF_AllocateTensor(TF_INT32, DIMS(2), 1, 8)}, *results[5];
    memcpy(TF_TensorData(fed[1]), (int[]){rows, -1}, 8);
    TF_SessionRun(session, NULL, OUTPUTS(x, shape), fed, 2, fetches, results, 5, NULL, 0, NULL, status);
    CHECK_OK();
    CHECK(TF_Dim(results[4], 0) == rows && TF_Dim(results[4], 1) == 2 / rows);
    for (int n = 0; n < 5; n++) {
      float* items = TF_TensorData(results[n]);
      CHECK_EQ(items[0], ((float[]){2 * i, i, 5, 2 * i, 2 * i})[n]);
      if (on_tensorlet && i > 5) items[0] = -1;  // which nothing else may see
      TF_DeleteTensor(results[n]);
    }
    CHECK_EQ(take(fed[0]), i);
    TF_DeleteTensor(fed[1]);
  }
  return NULL;
}

CASE(feeds_constants_repeats_and_fed_shapes) {
  start();
  shape = shaped(g, "shape", TF_INT32, DIMS(2), 1);
  TF_Output wanted[] = {y, unary(g, "Identity", "same", x), constant(g, "five", scalar(5)), y,
                        binary(g, "Reshape", "reshaped", y, shape)};
  memcpy(fetches, wanted, sizeof wanted);
  gives_each_kind_of_result(NULL);
  CHECK(needs_no_python(gives_each_kind_of_result, NULL));
}

static TF_Output line, words[3];

// The last line is too long for the arena that the others leave.
static void* splits_strings(void* unused) {
  for (int count = 1; count <= OFTEN; count++) {
    int wanted = count < OFTEN ? count : 100000;
    char* content = calloc(wanted, 4);
    for (int i = 0; i < wanted; i++) memcpy(content + 3 * i, i == wanted - 1 ? "end" : "ab ", 3);
    TF_Tensor *fed = text(content), *results[3];
    TF_SessionRun(session, NULL, &line, &fed, 1, words, results, 3, NULL, 0, NULL, status);
    CHECK_OK();
    for (int n = 0; n < 2; n++) {
      TF_TString* last = (TF_TString*)TF_TensorData(results[n]) + wanted - 1;
      CHECK(TF_Dim(results[n], 0) == wanted && TF_StringGetSize(last) == 3 && *TF_StringGetDataPointer(last) == 'e');
    }
    CHECK_EQ(TF_StringGetSize(TF_TensorData(results[2])), 3 * wanted);
    for (int n = 0; n < 3; n++) TF_DeleteTensor(results[n]);
    TF_DeleteTensor(fed), free(content);
  }
  return NULL;
}

CASE(strings_and_measured_extents) {
  start();
  line = shaped(g, "line", TF_STRING, NULL, 0);
  TF_Output lines = binary(g, "ExpandDims", "lines", line, constant(g, "axis", integer(0)));
  TF_Output split = binary(g, "StringSplitV2", "split", lines, constant(g, "space", text(" ")));
  words[0] = words[1] = (TF_Output){split.oper, 1};
  words[2] = unary(g, "Identity", "same", line);
  splits_strings(NULL);
  CHECK(needs_no_python(splits_strings, NULL));
}

CASE(errors_are_the_same_before_and_after) {
  start();
  TF_Output index = shaped(g, "index", TF_INT32, NULL, 0);
  TF_Output item = binary(g, "Gather", "item", constant(g, "items", floats(DIMS(2), 1, (float[]){4, 5})), index);
  char* messages[2][2];
  for (int turn = 0; turn < 2; turn++) {
    for (int mistake = 0; mistake < 2; mistake++) {
      TF_Tensor *fed = mistake ? scalar(1) : integer(2), *result = fed;
      TF_SessionRun(session, NULL, &index, &fed, 1, &item, &result, 1, NULL, 0, NULL, status);
      CHECK(TF_GetCode(status) == TF_INVALID_ARGUMENT && !result);
      messages[turn][mistake] = strdup(TF_Message(status));
    }
    for (int i = 0; i < OFTEN; i++) {
      TF_SetStatus(status, TF_ABORTED, "a run clears this");
      CHECK_EQ(take(fetch(session, item, index, integer(i % 2))), 4 + i % 2);
      CHECK_OK();
    }
  }
  for (int mistake = 0; on_tensorlet && mistake < 2; mistake++) CHECK_STR(messages[1][mistake], messages[0][mistake]);
}

static TF_Output counted;

// It counts down from x, for ever if that is large.
static void add_countdown(void) {
  TF_WhileParams loop = TF_NewWhile(g, &x, 1, status);
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.cond_output = binary(cond, "Greater", "more", loop.cond_inputs[0], constant(cond, "zero", scalar(0)));
  loop.body_outputs[0] = binary(body, "Sub", "less", loop.body_inputs[0], constant(body, "one", scalar(1)));
  loop.name = "countdown";
  TF_FinishWhile(&loop, status, &counted);
}

static TF_Code count_down(TF_Session* own, float from, const TF_Buffer* options, TF_Buffer* metadata) {
  TF_Status* outcome = TF_NewStatus();
  TF_Tensor *fed = scalar(from), *result = fed;
  TF_SessionRun(own, options, &x, &fed, 1, &counted, &result, 1, NULL, 0, metadata, outcome);
  TF_Code code = TF_GetCode(outcome);
  CHECK(code ? !result : take(result) == 0);
  TF_DeleteTensor(fed), TF_DeleteStatus(outcome);
  return code;
}

static void* count_for_ever(void* unused) { return (void*)count_down(session, 1e30, NULL, NULL); }

TENSORLET_CASE(options_timeouts_and_closing, "does not stop a loop at once") {
  start();
  add_countdown();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\x58\xe8\x07", 3, status);  // operation_timeout_in_ms: 1000
  TF_Session* timed = TF_NewSession(g, options, status);
  for (int i = 0; i < OFTEN; i++) count_down(session, 3, NULL, NULL), count_down(timed, 3, NULL, NULL);
  CHECK_EQ(count_down(session, 1.6e7, NULL, NULL), TF_OK);  // through pauses
  CHECK_EQ(count_down(timed, 1e30, NULL, NULL), TF_DEADLINE_EXCEEDED);
  CHECK_EQ(count_down(session, 1e30, &(TF_Buffer){"\x10\x14", 2}, NULL), TF_DEADLINE_EXCEEDED);  // 20 ms
  TF_Buffer* metadata = TF_NewBuffer();
  CHECK_EQ(count_down(session, 3, &(TF_Buffer){"\x08\x03", 2}, metadata), TF_OK);  // a full trace
  CHECK(buffer_has(metadata, "CPU:0"));
  CHECK_EQ(count_down(session, 3, NULL, metadata), TF_INVALID_ARGUMENT);

  pthread_t thread;
  void* code;
  pthread_create(&thread, NULL, count_for_ever, NULL);
  usleep(50000);
  end_session(timed);
  usleep(150000);
  CHECK(pthread_tryjoin_np(thread, &code));  // another session's end is nothing to it
  TF_CloseSession(session, status);
  pthread_join(thread, &code);
  CHECK_EQ(code, TF_CANCELLED);
}

static void* runs_by_name(void* old) {
  for (int i = 0; i < OFTEN; i++) {
    TF_Tensor *fed = scalar(i), *result;
    TF_Run(old, NULL, NAMES("x:0"), &fed, 1, NAMES(i % 2 ? "a:0" : "b:0"), &result, 1, NULL, 0, NULL, status);
    CHECK_EQ(take(result), i % 2 ? -i : i * i);
    TF_DeleteTensor(fed);
  }
  return NULL;
}

CASE(the_older_sessions_too) {
  TF_Graph* own = TF_NewGraph();
  TF_Output in = placeholder(own, "x");
  unary(own, "Neg", "a", in), unary(own, "Square", "b", in);
  TF_Buffer* definition = graph_def(own);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_DeprecatedSession* old = TF_NewDeprecatedSession(options, status);
  TF_ExtendGraph(old, definition->data, definition->length, status);
  runs_by_name(old);
  CHECK(needs_no_python(runs_by_name, old));
  TF_Reset(options, NULL, 0, status);
  TF_Tensor *fed = scalar(1), *result;
  TF_Run(old, NULL, NAMES("x:0"), &fed, 1, NAMES("a:0"), &result, 1, NULL, 0, NULL, status);
  CHECK_CODE(TF_CANCELLED);
}
