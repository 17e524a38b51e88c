// Eager ops that have been repeated: their whole cycle needs no Python, and nothing else about them differs.
#include "eager.h"
#include "shortcuts.h"

static TFE_Context* context;

static Handle integers(std::vector<int> items) {
  return adopt(tensor_of<int>(TF_INT32, {(int64_t)items.size()}, items));
}

// An element of the op's first output. It deletes the inputs.
static float result(const char* name, std::vector<Handle> inputs, int index = 0, Setup setup = nullptr,
                    const char* device = "") {
  Handle output = run(context, name, inputs, device, setup);
  float value = output ? item(output, index) : NAN;
  for (Handle input : inputs) TFE_DeleteTensorHandle(input);
  TFE_DeleteTensorHandle(output);
  return value;
}

static void repeat(const std::function<void(int)>& work) {
  for (int i = 0; i < OFTEN; i++) work(i);
}

static void check_alone(std::function<void(int)> work) {
  repeat(work);
  CHECK(needs_no_python([](void* work) -> void* { return repeat(*(std::function<void(int)>*)work), nullptr; }, &work));
  CHECK_OK();
}

CASE(the_whole_cycle_needs_no_python) {
  context = new_context(2);
  check_alone([](int i) {
    float value = i;
    Handle x = TFE_NewTensorHandleFromScalar(TF_FLOAT, &value, 4, status), y = run(context, "AddV2", {x, matrix()});
    CHECK(TFE_TensorHandleDataType(y) == TF_FLOAT && TFE_TensorHandleNumDims(y, status) == 2);
    CHECK(TFE_TensorHandleDim(y, 1, status) == 2 && TFE_TensorHandleNumElements(y, status) == 4);
    CHECK_EQ(result("Mul", {x, y}, 3, nullptr, LOCAL "CPU:0"), i * (i + 4));
  });
}

CASE(attrs_types_shapes_and_axes_tell_ops_apart) {
  check_alone([](int i) {
    for (int flag : {0, 1}) {
      auto transposes = [&](TFE_Op* op) { TFE_OpSetAttrBool(op, "transpose_a", flag); };
      CHECK_EQ(result("MatMul", {matrix(), matrix()}, 0, transposes), flag ? 10 : 7);
      auto leaks = [&](TFE_Op* op) { TFE_OpSetAttrFloat(op, "alpha", flag ? 0.5 : 0.25); };
      CHECK_EQ(result("LeakyRelu", {scalar(-4 * i)}, 0, leaks), flag ? -2 * i : -i);
      CHECK_EQ(result("Sum", {matrix(), integer(flag)}), flag ? 3 : 4);
      CHECK_EQ(result("Neg", {flag ? matrix() : row()}, 2), -3);
      auto casts = [](TFE_Op* op) { TFE_OpSetAttrType(op, "DstT", TF_FLOAT); };
      CHECK_EQ(result("Cast", {flag ? integer(i) : scalar(i)}, 0, casts), i);
    }
  });
}

CASE(lists_views_and_constants) {
  check_alone([](int i) {
    Handle parts[] = {scalar(i), scalar(2)}, outputs[3] = {};
    Handle packed = run(context, "Pack", {}, "", [&](TFE_Op* op) { TFE_OpAddInputList(op, parts, 2, status); });
    TFE_Op* op = TFE_NewOp(context, "Unpack", status);
    TFE_OpAddInput(op, packed, status);
    TFE_OpSetAttrInt(op, "num", 2);
    int count = 3;
    TFE_Execute(op, outputs, &count, status);
    TFE_DeleteOp(op);
    CHECK(count == 2 && item(outputs[0]) == i && item(outputs[1]) == 2 && !outputs[2]);
    for (int rows : {1, 2}) {
      Handle reshaped = run(context, "Reshape", {packed, integers({rows, -1})});
      TF_Tensor *before = TFE_TensorHandleResolve(packed, status), *after = TFE_TensorHandleResolve(reshaped, status);
      CHECK(TF_TensorData(before) == TF_TensorData(after) && TF_Dim(after, 0) == rows);
    }
    TF_Tensor* shape = TFE_TensorHandleResolve(run(context, "Shape", {packed}), status);
    CHECK_EQ(*(int*)TF_TensorData(shape), 2);
    *(int*)TF_TensorData(shape) = -1;
  });
}

CASE(an_op_may_be_used_again) {
  TFE_Op *kept = TFE_NewOp(context, "Sub", status), *reset = TFE_NewOp(context, "Abs", status);
  CHECK_STR(TFE_OpGetName(kept, status), "Sub");
  check_alone([&](int i) {
    for (int turn = 0; turn < 9; turn++) {
      TFE_Op* op = turn % 3 ? reset : kept;
      if (op == reset) TFE_OpReset(op, turn % 3 == 1 ? "Sub" : "Mul", "/device:CPU:0", status);
      if (op == kept) TFE_OpSetDevice(op, LOCAL "CPU:0", status);
      TFE_OpSetAttrType(op, "T", TF_FLOAT);
      for (Handle x : {scalar(i), scalar(3)}) TFE_OpAddInput(op, x, status), TFE_DeleteTensorHandle(x);
      Handle y;
      int count = 1;
      TFE_Execute(op, &y, &count, status);
      CHECK_EQ(item(y), turn % 3 == 2 ? i * 3 : i - 3);
    }
  });
}

TENSORLET_CASE(errors_are_the_same_before_and_after, "writes past the room") {
  auto messages = [] {
    std::string all;
    auto note = [&] {
      all += TF_Message(status);
      CHECK_CODE(TF_INVALID_ARGUMENT);
    };
    run(context, "Gather", {integers({4, 5}), integer(2)}), note();
    run(context, "FloorDiv", {integer(1), integer(0)}), note();
    run(context, "FloorDiv", {integer(1), integer(1)}, "nowhere"), note();
    run(context, "FloorDiv", {integer(1), integer(1)}, "", [](TFE_Op* op) { TFE_OpSetAttrType(op, "U", {}); }), note();
    run(context, "FloorDiv", {integer(1), integer(1)}, "", [](TFE_Op* op) {
      Handle none;
      int room = 0;
      TFE_Execute(op, &none, &room, status);
    });
    note();
    return all;
  };
  std::string before = messages();
  check_alone([](int i) {
    CHECK(run(context, "Gather", {integers({4, 5}), integer(i % 2)}));
    CHECK(run(context, "FloorDiv", {integer(i), integer(2)}));
  });
  CHECK_STR(messages() == before ? "" : before.c_str(), "");
}

CASE(a_function_is_the_one_that_has_the_name_now) {
  for (int turn = 0; turn < 2; turn++) {
    add_function(context, "f", turn ? "Neg" : "Square", 1);
    check_alone([&](int i) { CHECK_EQ(result("f", {scalar(i)}), turn ? -i : i * i); });
    TFE_ContextRemoveFunction(context, "f", status);
    CHECK(!TFE_NewOp(context, "f", status));
    CHECK_CODE(TF_NOT_FOUND);
  }
}

CASE(a_function_sees_its_variable_change) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* node = TF_NewOperation(graph, "Placeholder", "v");
  TF_SetAttrType(node, "dtype", TF_RESOURCE);
  TF_Output handle = {TF_FinishOperation(node, status), 0};
  node = TF_NewOperation(graph, "ReadVariableOp", "read");
  TF_AddInput(node, handle);
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_Output read = {TF_FinishOperation(node, status), 0};
  TFE_ContextAddFunction(
      context, TF_GraphToFunction(graph, "read", 0, -1, NULL, 1, &handle, 1, &read, NULL, NULL, NULL, status), status);
  Handle first = variable(context, "first", row()), second = variable(context, "second", matrix());
  check_alone([&](int) {
    CHECK_EQ(item(run(context, "read", {first}), 2), 3);
    CHECK_EQ(item(run(context, "read", {second}), 3), 4);
  });
  for (int i = 1; i < 5; i++) {
    run(context, "AssignAddVariableOp", {first, row()});
    repeat([&](int) { CHECK_EQ(item(run(context, "read", {first}), 2), 3 + 3 * i); });
  }
}

CASE(so_does_a_read) {
  Handle v = variable(context, "read", scalar(1));
  check_alone([&](int) { CHECK_EQ(item(run(context, "ReadVariableOp", {v}, "", of_floats)), 1); });
  repeat([&](int i) {
    run(context, "AssignAddVariableOp", {v, scalar(1)});
    CHECK_EQ(item(run(context, "ReadVariableOp", {v}, "", of_floats)), i + 2);
  });
}

CASE(a_size_may_depend_on_the_values) {
  check_alone([](int i) {
    Handle distinct = run(context, "Unique", {integers({i % 3, 1, 2})});
    CHECK_EQ(TFE_TensorHandleDim(distinct, 0, status), i % 3 ? 2 : 3);
  });
}

TENSORLET_CASE(a_large_result_that_python_holds_is_an_input_like_any, "shares a variable's memory") {
  Handle value = adopt(tensor_of<float>(TF_FLOAT, {2000}, std::vector<float>(2000, 1)));
  Handle v = variable(context, "large", run(context, "Neg", {value}));
  Handle read = run(context, "ReadVariableOp", {v}, "", of_floats);
  check_alone([&](int) { CHECK_EQ(item(run(context, "Max", {read, integer(0)})), -1); });
  *(float*)TFE_TensorHandleDevicePointer(read, status) = 5;
  CHECK_EQ(item(run(context, "Max", {read, integer(0)})), 5);
  CHECK_EQ(item(run(context, "ReadVariableOp", {v}, "", of_floats)), -1);
}

static void squares() {
  check_alone([](int i) { CHECK_EQ(result("Square", {scalar(i)}), i * i); });
}

TENSORLET_CASE(executors_and_cancellation_still_apply, "runs an op that has been cancelled") {
  squares();
  TFE_Executor *before = TFE_ContextGetExecutorForThread(context), *async = TFE_NewExecutor(true, true, 0);
  TFE_ContextSetExecutorForThread(context, async);
  run(context, "FloorDiv", {integer(1), integer(0)});
  TFE_ExecutorWaitForAllPendingNodes(async, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!run(context, "Square", {scalar(2)}));  // as the executor has failed
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ContextSetExecutorForThread(context, before);
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  TFE_CancellationManagerStartCancel(manager);
  auto cancels = [&](TFE_Op* op) { TFE_OpSetCancellationManager(op, manager, status); };
  CHECK(!run(context, "Square", {scalar(2)}, "", cancels));
  CHECK_CODE(TF_CANCELLED);
  squares();
}

TENSORLET_CASE(so_do_devices_and_observers, "lists no ops") {
  repeat([](int) {
    CHECK_STR(TFE_TensorHandleDeviceName(run(context, "Square", {scalar(2)}, "/device:CPU:1"), status), LOCAL "CPU:1");
  });
  static int calls;
  TFE_CustomDevice device;
  device.delete_device = [](void*) {};
  device.execute = [](const TFE_Op*, int*, Handle* outputs, TF_Status*, void*) { outputs[0] = scalar(++calls); };
  TFE_RegisterCustomDevice(context, device, LOCAL "CUSTOM:0", NULL, status);
  repeat([](int i) { CHECK_EQ(result("Square", {scalar(2)}, 0, nullptr, LOCAL "CUSTOM:0"), i + 1); });
  squares();
  TFE_ContextEnableRunMetadata(context);
  repeat([](int) { result("Square", {scalar(2)}); });
  TF_Buffer names = {};
  TFE_GetExecutedOpNames(context, &names, status);
  CHECK_EQ(drain(&names).size(), OFTEN * strlen("Square, ") - 2);
  TFE_ContextDisableRunMetadata(context);
}

TENSORLET_CASE(a_forked_child_goes_on, "hangs") {
  squares();
  CHECK(passes_in_child(squares));
}

CASE(more_than_an_op_can_write_down) {
  std::string long_name(2000, 'a');
  std::vector<Handle> many(300, scalar(1));
  repeat([&](int) {
    auto names = [&](TFE_Op* op) { TFE_OpSetAttrString(op, "message", long_name.data(), long_name.size()); };
    CHECK_EQ(result("CheckNumerics", {scalar(2)}, 0, names), 2);
    CHECK_EQ(item(run(context, "AddN", many, "", [&](TFE_Op* op) {
               CHECK(TFE_OpGetFlatInput(op, 299, status) == many[0]);
               TFE_OpSetAttrInt(op, "N", 300);
               TFE_OpSetAttrType(op, "T", TF_FLOAT);
             })),
             300);
  });
}
