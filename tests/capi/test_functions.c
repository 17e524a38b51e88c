// Functions that are cut out of graphs and copied into others.
#include "graphs.h"

static TF_Function* cut(TF_Graph* g, const char* name, TF_Output* inputs, int ninputs, TF_Output* outputs, int noutputs,
                        const char** output_names) {
  return TF_GraphToFunction(g, name, 0, -1, NULL, ninputs, inputs, noutputs, outputs, output_names, NULL, NULL, status);
}

static TF_Function* function_of(const char* name, const char* op) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), y = unary(g, op, "y", x);
  TF_Function* function = cut(g, name, &x, 1, &y, 1, NULL);
  TF_DeleteGraph(g);
  return function;
}

static bool mentions(TF_Function* function, const char* bytes) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, buffer, status);
  bool found = buffer_has(buffer, bytes);
  TF_DeleteBuffer(buffer);
  return found;
}

// Deletes the function before the graph that it was copied to runs.
static float call(TF_Function* function, float argument) {
  TF_Graph* host = TF_NewGraph();
  TF_GraphCopyFunction(host, function, NULL, status);
  TF_Output x = placeholder(host, "x"), y = unary(host, TF_FunctionName(function), "call", x);
  TF_DeleteFunction(function);
  float result = evaluate(host, y, x, argument);
  CHECK_OK();
  TF_DeleteGraph(host);
  return result;
}

CASE(bodies_and_names) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "My-In"), n = unary(g, "Neg", "n", x);
  unary(g, "Square", "unneeded", x);
  TF_Function* f = cut(g, "f", &x, 1, OUTPUTS(n, n), 2, NULL);
  CHECK(mentions(f, "unneeded") && mentions(f, "my_in") && mentions(f, "n_0") && mentions(f, "n_1:y:0"));
  size_t length;
  char* described = TF_FunctionDebugString(f, &length);
  CHECK(length == strlen(described) && strstr(described, "Neg"));
  free(described);
  CHECK_EQ(call(f, 4), -4);
  f = TF_GraphToFunction(g, "same", 1, 0, NULL, 1, &x, 1, &x, NULL, NULL, "Gives it back.", status);
  CHECK(!strncmp(TF_FunctionName(f), "same_", 5) && strlen(TF_FunctionName(f)) > 5);
  CHECK(!mentions(f, "Neg") && mentions(f, "Gives it back."));
  CHECK_EQ(call(f, 4), 4);
  TF_DeleteGraph(g);
}

CASE(control_outputs) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x");
  const TF_Operation* effect = unary(g, "NoOp", "effect", NOTHING).oper;
  TF_Function* f = TF_GraphToFunctionWithControlOutputs(g, "f", 0, -1, NULL, 1, &x, 1, &x, NULL, 1, &effect,
                                                        NAMES("must_run"), NULL, NULL, status);
  CHECK(mentions(f, "must_run"));
  CHECK_EQ(call(f, 2), 2);
  TF_DeleteGraph(g);
}

CASE(functions_that_are_refused) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), y = unary(g, "Neg", "y", x);
  CHECK(!cut(g, "f", OUTPUTS(x, x), 2, &y, 1, NULL));
  INVALID();
  CHECK(!cut(g, "f", &x, 1, OUTPUTS(y, y), 2, NAMES("a", "a")));
  INVALID();
  CHECK(!TF_GraphToFunction(g, "f", 0, 1, (const TF_Operation*[]){y.oper}, 0, NULL, 1, &y, NULL, NULL, NULL, status));
  INVALID();
  TF_DeleteFunction(cut(g, "f", &x, 1, &y, 1, NAMES("Not A Name")));
  CHECK_OK();
  TF_DeleteGraph(g);
}

CASE(a_graphs_library) {
  TF_Graph* g = TF_NewGraph();
  TF_Function* made[] = {function_of("f", "Neg"), function_of("f", "Square"), function_of("Neg", "Neg"),
                         function_of("first", "Abs"), function_of("second", "Exp")};
  TF_GraphCopyFunction(g, made[0], NULL, status);
  TF_GraphCopyFunction(g, made[0], made[3], status);
  CHECK_OK();
  TF_Function* refused[][2] = {{NULL}, {made[1]}, {made[2]}, {made[0], made[4]}};
  for (int i = 0; i < COUNT(refused); i++) {
    TF_GraphCopyFunction(g, refused[i][0], refused[i][1], status);
    INVALID();
  }
  for (int i = 0; i < COUNT(made); i++) TF_DeleteFunction(made[i]);
  CHECK_EQ(TF_GraphNumFunctions(g), on_tensorlet ? 2 : 3);  // TensorFlow keeps the gradient that it refused
  TF_GraphRemoveFunction(g, "first", status);
  CHECK_OK();
  TF_GraphRemoveFunction(g, "second", status);
  CHECK_CODE(on_tensorlet ? TF_INVALID_ARGUMENT : TF_OK);
  TF_GraphRemoveFunction(g, "absent", status);
  INVALID();
  TF_Buffer* op_def = TF_NewBuffer();
  TF_GraphGetOpDef(g, "f", op_def, status);
  CHECK(op_def->length > 0);
  TF_DeleteBuffer(op_def);
  TF_Function* found[2];
  CHECK_EQ(TF_GraphGetFunctions(g, found, 2, status), 1);
  TF_DeleteGraph(g);
  CHECK_EQ(call(found[0], 3), -3);
}

CASE(attrs_and_bytes) {
  TF_Function* f = function_of("f", "Square");
  TF_Buffer *bytes = TF_NewBuffer(), *value = TF_NewBuffer();
  TF_FunctionSetAttrValueProto(f, "_noinline", "\xff", 1, status);
  INVALID();
  TF_FunctionGetAttrValueProto(f, "_noinline", value, status);
  INVALID();
  TF_FunctionSetAttrValueProto(f, "_noinline", "\x28\x01", 2, status);
  TF_FunctionToFunctionDef(f, bytes, status);
  TF_DeleteFunction(f);
  f = TF_FunctionImportFunctionDef(bytes->data, bytes->length, status);
  TF_FunctionGetAttrValueProto(f, "_noinline", value, status);
  CHECK(buffer_has(value, "\x28\x01"));
  CHECK_EQ(call(f, 3), 9);
  CHECK(!TF_FunctionImportFunctionDef("\xff", 1, status));
  INVALID();
  TF_DeleteBuffer(bytes), TF_DeleteBuffer(value);
}

CASE(a_placeholder_attr_is_set_by_the_caller) {
  TF_Graph *body = TF_NewGraph(), *host = TF_NewGraph();
  TF_Output x = placeholder(body, "x");
  TF_OperationDescription* d = describe(body, "LeakyRelu", "y", x, NOTHING);
  TF_SetAttrPlaceholder(d, "alpha", "slope");
  TF_Output y = finish(d);
  TF_Function* f = cut(body, "leaky", &x, 1, &y, 1, NULL);
  TF_GraphCopyFunction(host, f, NULL, status);
  TF_Output given = placeholder(host, "x");
  d = describe(host, "leaky", "call", given, NOTHING);
  TF_SetAttrFloat(d, "slope", 0.5f);
  CHECK_EQ(evaluate(host, finish(d), given, -8), -4);
  CHECK_OK();
  evaluate(body, y, x, -8);
  INVALID();
  TF_DeleteFunction(f);
  TF_DeleteGraph(body), TF_DeleteGraph(host);
}

// This is how bindings give a While node further variables, to differentiate it.
CASE(a_functional_loop_gains_a_variable) {
  TF_Graph* g = TF_NewGraph();
  for (int count = 1; count <= 2; count++) {
    TF_Graph* inner = TF_NewGraph();
    TF_Output in[] = {placeholder(inner, "a"), count == 2 ? placeholder(inner, "b") : NOTHING};
    TF_Output test = binary(inner, "Less", "less", in[0], constant(inner, "limit", scalar(20)));
    TF_Output next[] = {unary(inner, "Square", "square", in[0]), binary(inner, "Add", "sum", in[0], in[count - 1])};
    TF_Function* made[] = {cut(inner, count == 1 ? "c1" : "c2", in, count, &test, 1, NULL),
                           cut(inner, count == 1 ? "b1" : "b2", in, count, next, count, NULL)};
    for (int i = 0; i < 2; i++) TF_GraphCopyFunction(g, made[i], NULL, status), TF_DeleteFunction(made[i]);
    TF_DeleteGraph(inner);
  }
  TF_Output x = placeholder(g, "x"), zero = constant(g, "zero", scalar(0));
  TF_OperationDescription* d = TF_NewOperation(g, "While", "loop");
  TF_AddInputList(d, &x, 1);
  TF_SetAttrFuncName(d, "cond", "c1", 2);
  TF_SetAttrFuncName(d, "body", "b1", 2);
  TF_Output y = finish(d);
  CHECK_EQ(evaluate(g, y, x, 2), 256);
  TF_SetAttr(g, y.oper, "cond", &(TF_Buffer){"\x52\x04\x0a\x02" "c2", 6}, status);
  TF_SetAttr(g, y.oper, "body", &(TF_Buffer){"\x52\x04\x0a\x02" "b2", 6}, status);
  TF_SetAttr(g, y.oper, "T", &(TF_Buffer){"\x0a\x04\x32\x02\x01\x01", 6}, status);
  TF_AddWhileInputHack(g, zero, y.oper, status);
  CHECK_OK();
  CHECK_EQ(evaluate(g, (TF_Output){y.oper, 1}, x, 2), 2 + 4 + 16);
  TF_DeleteGraph(g);
}

CASE(an_input_keeps_its_private_attrs) {
  TF_Graph* g = TF_NewGraph();
  TF_OperationDescription* d = TF_NewOperation(g, "Placeholder", "x");
  TF_SetAttrType(d, "dtype", TF_FLOAT);
  TF_SetAttrString(d, "_unit", "metres", 6);
  TF_Output x = finish(d), y = unary(g, "Neg", "y", x);
  TF_Function* function = cut(g, "marked", &x, 1, &y, 1, NULL);
  CHECK(mentions(function, "metres"));
  CHECK_EQ(call(function, 2), -2);
  TF_DeleteGraph(g);
}
