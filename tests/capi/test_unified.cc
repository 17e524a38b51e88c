// The unified API, eagerly and with each tracing engine.
#include "eager.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

typedef TF_AbstractTensor* Abstract;

static TF_ExecutionContext* new_eager() {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* context = TF_NewEagerExecutionContext(options, status);
  TFE_DeleteContextOptions(options);
  return context;
}

static Abstract abstract(Handle handle) { return TF_CreateAbstractTensorFromEagerTensor(handle, status); }

// An op that is traced needs a name. A negative `count` leaves the number of outputs unset.
static std::vector<Abstract> apply(TF_ExecutionContext* context, const char* type, std::vector<Abstract> inputs,
                                   const char* name = NULL, int count = 1) {
  TF_AbstractOp* op = TF_NewAbstractOp(context);
  TF_OutputList* list = TF_NewOutputList();
  TF_AbstractOpSetOpType(op, type, status);
  if (name) TF_AbstractOpSetOpName(op, name, status);
  if (count >= 0) TF_OutputListSetNumOutputs(list, count, status);
  if (!strcmp(type, "Cast")) TF_AbstractOpSetAttrType(op, "DstT", TF_DOUBLE, status);
  TF_ExecuteOperation(op, inputs.size(), inputs.data(), list, status);
  std::vector<Abstract> outputs;
  for (int i = 0; !TF_GetCode(status) && i < TF_OutputListNumOutputs(list); i++)
    outputs.push_back(TF_OutputListGet(list, i));
  TF_DeleteOutputList(list);
  TF_DeleteAbstractOp(op);
  return outputs;
}

static TF_AbstractFunction* finalize(TF_ExecutionContext* trace, std::vector<Abstract> outputs) {
  TF_OutputList* list = TF_NewOutputList();
  for (Abstract output : outputs) TF_OutputListPushBack(list, output, status);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, list, status);
  TF_DeleteOutputList(list);
  return function;
}

static float value(Abstract tensor, int index = 0) {
  return item(TF_AbstractTensorGetEagerTensor(tensor, status), index);
}

static void trace_and_call(const char* engine) {
  TF_SetTracingImplementation(engine, status);
  TF_ExecutionContext* trace = TF_CreateFunction("sum_and_product", status);
  int64_t dims[] = {-1, 2};
  Abstract x = TF_AddFunctionParameter(trace, TF_FLOAT, {2, dims}, status);
  Abstract y = TF_AddFunctionParameter(trace, TF_FLOAT, {-1, NULL}, status);
  Abstract sum = apply(trace, "AddV2", {x, y}, "sum").at(0), product = apply(trace, "Mul", {sum, x}, "product").at(0);
  TF_AbstractFunction* function = finalize(trace, {sum, product});
  CHECK_OK();
  TF_ExecutionContext* context = new_eager();
  TF_ExecutionContextRegisterFunction(context, function, status);
  TF_DeleteAbstractFunction(function);
  CHECK(TFE_ContextHasFunction(TF_ExecutionContextGetTFEContext(context, status), "sum_and_product"));
  for (Handle second : {scalar(4), matrix()}) {
    std::vector<Abstract> outputs = apply(context, "sum_and_product", {abstract(matrix()), abstract(second)}, NULL, 2);
    CHECK(value(outputs.at(0), 3) == 8 && value(outputs.at(1), 3) == 32);
    for (Abstract output : outputs) TF_DeleteAbstractTensor(output);
  }
  CHECK_OK();
}

CASE(eager_ops) {
  TF_ExecutionContext* context = new_eager();
  Abstract x = abstract(scalar(2)), sum = apply(context, "AddV2", {x, x}).at(0);
  CHECK_EQ(value(sum), 4);
  Abstract cast = apply(context, "Cast", {x}).at(0);
  CHECK_EQ(TFE_TensorHandleDataType(TF_AbstractTensorGetEagerTensor(cast, status)), TF_DOUBLE);
  CHECK_OK();
  apply(context, "AddV2", {x, x}, NULL, -1);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  for (Abstract tensor : {x, sum, cast}) TF_DeleteAbstractTensor(tensor);
  TF_DeleteExecutionContext(context);
}

CASE(the_graphdef_engine) { trace_and_call("graphdef"); }

CASE(the_mlir_engine) { trace_and_call("mlir"); }

CASE(mixing_modes) {
  TF_SetTracingImplementation("other", status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_SetTracingImplementation("graphdef", status);
  TF_ExecutionContext *context = new_eager(), *trace = TF_CreateFunction("f", status);
  Abstract parameter = TF_AddFunctionParameter(trace, TF_FLOAT, {-1, NULL}, status);
  TF_AbstractOp *eager = TF_NewAbstractOp(context), *traced = TF_NewAbstractOp(trace);
  TF_AbstractOpSetOpType(eager, "Neg", status);
  std::vector<std::function<void()>> mistakes = {
      [&] { TF_AddFunctionParameter(context, TF_FLOAT, {-1, NULL}, status); },
      [&] { finalize(context, {}); },
      [&] { TF_AbstractOpSetOpName(eager, "name", status); },
      [&] { TF_ExecutionContextGetTFEContext(trace, status); },
      [&] { TF_AbstractTensorGetEagerTensor(parameter, status); },
      [&] { apply(trace, "Neg", {abstract(scalar(1))}, "neg"); }};
  for (auto& mistake : mistakes) {
    mistake();
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
  TF_AbstractOpSetOpName(traced, "early", status);
  CHECK_CODE(TF_FAILED_PRECONDITION);
  TF_AbstractOpSetOpType(traced, "Neg", status);
  TF_AbstractOpSetOpName(traced, "once", status);
  CHECK_OK();
  TF_AbstractOpSetOpName(traced, "twice", status);
  CHECK_CODE(TF_FAILED_PRECONDITION);
}

TENSORLET_CASE(a_trace_calls_an_earlier_one, "cannot register a function in a trace") {
  TF_ExecutionContext *inner = TF_CreateFunction("inner", status), *outer = TF_CreateFunction("outer", status);
  Abstract x = TF_AddFunctionParameter(inner, TF_FLOAT, {0, NULL}, status);
  TF_ExecutionContextRegisterFunction(outer, finalize(inner, apply(inner, "Square", {x}, "square")), status);
  Abstract y = TF_AddFunctionParameter(outer, TF_FLOAT, {0, NULL}, status);
  apply(outer, "Square", {x}, "foreign");
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_ExecutionContext* context = new_eager();
  std::vector<Abstract> outputs = apply(outer, "inner", apply(outer, "inner", {y}, "first"), "second");
  TF_ExecutionContextRegisterFunction(context, finalize(outer, outputs), status);
  CHECK_EQ(value(apply(context, "outer", {abstract(scalar(3))}).at(0)), 81);
  CHECK_OK();
  CHECK(!TF_AddFunctionParameter(outer, TF_FLOAT, {0, NULL}, status));  // finalizing has consumed it
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

TENSORLET_CASE(mlir_refuses_what_stablehlo_cannot_hold, "uses its own dialect") {
  TF_SetTracingImplementation("mlir", status);
  TF_ExecutionContext* trace = TF_CreateFunction("shout", status);
  Abstract x = TF_AddFunctionParameter(trace, TF_STRING, {0, NULL}, status);
  CHECK(!finalize(trace, apply(trace, "StringUpper", {x}, "upper")));
  CHECK(has(TF_Message(status), "StringUpper"));
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

CASE(a_traced_op_takes_one_type_and_one_name) {
  for (const char* engine : {"mlir", "graphdef"}) {
    TF_SetTracingImplementation(engine, status);
    TF_AbstractOp* op = TF_NewAbstractOp(TF_CreateFunction("f", status));
    TF_AbstractOpSetOpType(op, "Neg", status);
    TF_AbstractOpSetOpName(op, "first", status);
    CHECK_OK();
    TF_AbstractOpSetOpType(op, "Abs", status);
    CHECK_CODE(TF_FAILED_PRECONDITION);
    TF_AbstractOpSetOpName(op, "second", status);
    CHECK_CODE(TF_FAILED_PRECONDITION);
  }
}
