// Eager ops, their attrs and their tensor handles.
#include <thread>

#include "eager.h"

static TFE_Context* context;

CASE(a_context_lists_its_devices) {
  context = new_context(2);
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  CHECK_EQ(TF_DeviceListCount(devices), 2);
  CHECK_STR(TF_DeviceListName(devices, 1, status), LOCAL "CPU:1");
  CHECK_STR(TF_DeviceListType(devices, 1, status), "CPU");
  TF_DeleteDeviceList(devices);
  TF_Buffer buffer = {};
  TFE_HostAddressSpace(context, &buffer);
  CHECK(drain(&buffer) == "/job:localhost/replica:0/task:0");
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, "\xff\xff", 2, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_DeleteContextOptions(options);
}

CASE(handles_share_memory_and_are_counted) {
  TF_Tensor* tensor = tensor_of<float>(TF_FLOAT, {2, 3}, {1, 2, 3, 4, 5, 6});
  Handle handle = TFE_NewTensorHandleFromTensor(context, tensor, status);
  TF_Tensor* resolved = TFE_TensorHandleResolve(handle, status);
  CHECK(TF_TensorData(resolved) == TF_TensorData(tensor));
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == TF_TensorData(tensor));
  CHECK(TFE_TensorHandleCopySharingTensor(handle, status) == handle);
  TF_DeleteTensor(resolved);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
  CHECK_EQ(item(handle, 5), 6);
  CHECK_EQ(TFE_TensorHandleDataType(handle), TF_FLOAT);
  CHECK_EQ(TFE_TensorHandleNumDims(handle, status), 2);
  CHECK_EQ(TFE_TensorHandleDim(handle, 1, status), 3);
  CHECK_EQ(TFE_TensorHandleNumElements(handle, status), 6);
  CHECK_EQ(TFE_TensorHandleDeviceMemorySize(handle, status), 24);
  CHECK_STR(TFE_TensorHandleDeviceName(handle, status), LOCAL "CPU:0");
  CHECK_STR(TFE_TensorHandleBackingDeviceName(handle, status), LOCAL "CPU:0");
  CHECK_STR(TFE_TensorHandleDeviceType(handle, status), "CPU");
  CHECK_EQ(TFE_TensorHandleDeviceID(handle, status), 0);
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(handle, status);
  CHECK_EQ(TFE_TensorDebugInfoOnDeviceNumDims(info), 2);
  CHECK_EQ(TFE_TensorDebugInfoOnDeviceDim(info, 1), 3);
  TFE_DeleteTensorDebugInfo(info);
  TFE_DeleteTensorHandle(handle);
  CHECK_OK();
}

CASE(other_ways_to_make_a_handle) {
  float value = 7;
  CHECK_EQ(item(TFE_NewTensorHandleFromScalar(TF_FLOAT, &value, 4, status)), 7);
  int64_t dims[] = {2};
  TF_Tensor* tensor = TFE_AllocateHostTensor(context, TF_DOUBLE, dims, 1, status);
  CHECK_EQ(TF_TensorByteSize(tensor), 16);
  TF_DeleteTensor(tensor);
  alignas(64) static float memory[] = {8, 9};
  int released = 0;
  auto release = [](void*, size_t, void* count) { ++*(int*)count; };
  Handle handle = TFE_NewTensorHandleFromDeviceMemory(context, LOCAL "CPU:1", TF_FLOAT, dims, 1, memory, 8, release,
                                                      &released, status);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == memory);
  CHECK_EQ(item(handle, 1), 9);
  CHECK_EQ(released, 0);
  TFE_DeleteTensorHandle(handle);
  CHECK_EQ(released, 1);
  CHECK_OK();
  CHECK(
      !TFE_NewTensorHandleFromDeviceMemory(context, "CPU:7", TF_FLOAT, dims, 1, memory, 8, release, &released, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_EQ(released, 2);
}

CASE(unknown_ops_and_null_handles) {
  CHECK(!TFE_NewOp(context, "NoSuchOp", status));
  CHECK_CODE(TF_NOT_FOUND);
  CHECK_EQ(TFE_TensorHandleNumDims(NULL, status), -1);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!TFE_TensorHandleResolve(NULL, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_DeleteTensorHandle(NULL);
  TFE_DeleteOp(NULL);
  TFE_DeleteContext(NULL);
}

CASE(the_first_value_of_an_attr_stands) {
  Handle m = matrix();
  Handle product = run(context, "MatMul", {m, m}, "", [](TFE_Op* op) {
    TFE_OpSetAttrType(op, "T", TF_INT32);
    TFE_OpSetAttrBool(op, "transpose_a", 1);
    TFE_OpSetAttrBool(op, "transpose_a", 0);
  });
  CHECK_EQ(item(product), 10);
  CHECK_OK();
}

CASE(executing_counts_outputs_and_clears_inputs) {
  Handle m = matrix(), outputs[3];
  TFE_Op* op = TFE_NewOp(context, "MatMul", status);
  CHECK_STR(TFE_OpGetName(op, status), "MatMul");
  CHECK(TFE_OpGetContext(op, status) == context);
  for (int i = 0; i < 2; i++) TFE_OpAddInput(op, m, status);
  CHECK_EQ(TFE_OpGetFlatInputCount(op, status), 2);
  CHECK(TFE_OpGetFlatInput(op, 1, status) == m);
  int count = 3;
  TFE_Execute(op, outputs, &count, status);
  CHECK_OK();
  CHECK_EQ(count, 1);
  CHECK_EQ(item(outputs[0], 3), 22);
  TFE_Execute(op, outputs, &count, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_OpReset(op, "Unpack", "/device:CPU:1", status);
  CHECK_STR(TFE_OpGetDevice(op, status), "/device:CPU:1");
  TFE_OpAddInput(op, m, status);
  TFE_OpSetAttrInt(op, "num", 2);
  CHECK_EQ(TFE_OpGetOutputLength(op, "output", status), 2);
  TFE_Execute(op, outputs, &count, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_DeleteOp(op);
}

CASE(lists_imply_their_lengths_and_types) {
  Handle parts[] = {scalar(1), scalar(2), integer(3)};
  Handle packed = run(context, "Pack", {}, "", [&](TFE_Op* op) {
    TFE_OpGetInputLength(op, "values", status);
    CHECK_CODE(TF_NOT_FOUND);
    TFE_OpAddInputList(op, parts, 2, status);
    CHECK_EQ(TFE_OpGetInputLength(op, "values", status), 2);
    TFE_OpGetInputLength(op, "cheese", status);
    CHECK_CODE(TF_INVALID_ARGUMENT);
  });
  CHECK_EQ(item(packed, 1), 2);
  CHECK_EQ(item(run(context, "IdentityN", {}, "", [&](TFE_Op* op) { TFE_OpAddInputList(op, parts + 1, 2, status); })),
           2);
  Handle joined = run(context, "ConcatV2", {packed, packed, integer(0)}, "", [](TFE_Op* op) {  // item by item
    TFE_OpSetAttrInt(op, "N", 2);
    TFE_OpSetAttrType(op, "T", TF_FLOAT);
  });
  CHECK_EQ(TFE_TensorHandleNumElements(joined, status), 4);
  CHECK_OK();
}

CASE(attrs_of_each_kind_reach_the_kernel) {
  auto leak = [](TFE_Op* op) { TFE_OpSetAttrFloat(op, "alpha", 0.5); };
  CHECK_EQ(item(run(context, "LeakyRelu", {scalar(-4)}, "", leak)), -2);
  auto from_proto = [](TFE_Op* op) { TFE_OpSetAttrValueProto(op, "alpha", "\x25\0\0\x80\x3e", 5, status); };
  CHECK_EQ(item(run(context, "LeakyRelu", {scalar(-4)}, "", from_proto)), -1);
  Handle constant = run(context, "Const", {}, "", [](TFE_Op* op) {
    TF_Tensor* value = tensor_of<float>(TF_FLOAT, {1, 1}, {5});
    of_floats(op);
    TFE_OpSetAttrTensor(op, "value", value, status);
    TF_DeleteTensor(value);
  });
  int64_t axes[] = {1};
  Handle squeezed =
      run(context, "Squeeze", {constant}, "", [&](TFE_Op* op) { TFE_OpSetAttrIntList(op, "squeeze_dims", axes, 1); });
  CHECK_EQ(TFE_TensorHandleNumDims(squeezed, status), 1);
  float limits[] = {1, 4, 9};
  Handle bucket = run(context, "Bucketize", {squeezed}, "",
                      [&](TFE_Op* op) { TFE_OpSetAttrFloatList(op, "boundaries", limits, 3); });
  CHECK_EQ(item(run(context, "Cast", {bucket}, "", [](TFE_Op* op) { TFE_OpSetAttrType(op, "DstT", TF_FLOAT); })), 2);
  Handle queue = run(context, "FIFOQueueV2", {}, "", [&](TFE_Op* op) {
    TF_DataType types[] = {TF_FLOAT};
    const int64_t* shapes[] = {axes};
    int ranks[] = {1};
    TFE_OpSetAttrTypeList(op, "component_types", types, 1);
    TFE_OpSetAttrShapeList(op, "shapes", shapes, ranks, 1, status);
    TFE_OpSetAttrString(op, "shared_name", "queue", 5);
  });
  run(context, "QueueEnqueueV2", {queue}, "", [&](TFE_Op* op) { TFE_OpAddInputList(op, &squeezed, 1, status); });
  CHECK_OK();
  run(context, "QueueEnqueueV2", {queue}, "", [&](TFE_Op* op) { TFE_OpAddInputList(op, &constant, 1, status); });
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TF_Tensor* upper = TFE_TensorHandleResolve(run(context, "StringUpper", {text("abc")}), status);
  CHECK(!memcmp(TF_StringGetDataPointer((TF_TString*)TF_TensorData(upper)), "ABC", 3));
  TF_DeleteTensor(upper);
  run(context, "LeakyRelu", {scalar(1)}, "", [](TFE_Op* op) { TFE_OpSetAttrString(op, "alpha", "x", 1); });
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

CASE(attrs_can_be_asked_for_copied_and_serialized) {
  unsigned char is_list = 9, flags[] = {0, 1};
  TFE_Op *op = TFE_NewOp(context, "MatMul", status), *copy = TFE_NewOp(context, "MatMul", status);
  CHECK_EQ(TFE_OpGetAttrType(op, "transpose_a", &is_list, status), TF_ATTR_BOOL);
  CHECK_EQ(is_list, 0);
  CHECK_EQ(TFE_OpNameGetAttrType(context, "Conv2D", "strides", &is_list, status), TF_ATTR_INT);
  CHECK_EQ(is_list, 1);
  TFE_OpGetAttrType(op, "cheese", &is_list, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_OpSetAttrBool(copy, "transpose_b", 0);
  TFE_OpAddAttrs(copy, TFE_OpGetAttrs(op));
  Handle m = matrix(), product;
  for (int i = 0; i < 2; i++) TFE_OpAddInput(copy, m, status);
  int count = 1;
  TFE_Execute(copy, &product, &count, status);
  CHECK_EQ(item(product), 10);
  const void* words[] = {"first", "second"};
  size_t lengths[] = {5, 3};
  TFE_OpSetAttrStringList(op, "_words", words, lengths, 2);
  TFE_OpSetAttrBoolList(op, "_flags", flags, 2);
  TF_Buffer buffer = {};
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), &buffer, status);
  std::string attrs = drain(&buffer);
  CHECK(has(attrs, "MatMul") && has(attrs, "transpose_a") && has(attrs, "first\x12\x03sec") && has(attrs, "_flags"));
  TFE_DeleteOp(op);
  TFE_DeleteOp(copy);
  CHECK_OK();
}

CASE(updating_a_variable_leaves_the_callers_tensor_alone) {
  TF_Tensor* first = tensor_of<float>(TF_FLOAT, {2, 2}, {1, 1, 1, 1});
  Handle value = TFE_NewTensorHandle(first, status), v = variable(context, "v", value), step = matrix();
  TFE_DeleteTensorHandle(value);
  Handle before = run(context, "ReadVariableOp", {v}, "", of_floats);
  TF_Tensor* snapshot = TFE_TensorHandleResolve(before, status);
  TFE_DeleteTensorHandle(before);
  for (int i = 0; i < 3; i++) run(context, "AssignAddVariableOp", {v, step});
  CHECK_EQ(item(run(context, "ReadVariableOp", {v}, "", of_floats), 3), 13);
  CHECK_EQ(((float*)TF_TensorData(first))[3] + ((float*)TF_TensorData(snapshot))[3], 2);
  TF_DeleteTensor(first);
  TF_DeleteTensor(snapshot);
  CHECK_OK();
}

CASE(functions_run_by_name) {
  add_function(context, "twice", "AddV2", 2);
  add_function(context, "negated", "Neg", 1);
  CHECK(TFE_ContextHasFunction(context, "twice"));
  CHECK_EQ(item(run(context, "twice", {scalar(4)})), 8);
  TFE_ContextClearCaches(context);
  CHECK_STR(TFE_TensorHandleDeviceName(run(context, "twice", {scalar(4)}, LOCAL "CPU:0"), status), LOCAL "CPU:0");
  CHECK_OK();
  run(context, "twice", {integer(4)});
  CHECK(TF_GetCode(status));
  add_function(context, "twice", "Mul", 2);
  CHECK_CODE(TF_INVALID_ARGUMENT);

  TF_Buffer buffer = {};
  TFE_ContextGetFunctionDef(context, "twice", &buffer, status);
  std::string definition = drain(&buffer);
  TF_Function* function = TFE_ContextGetFunction(context, "twice", status);
  CHECK_STR(TF_FunctionName(function), "twice");
  TF_DeleteFunction(function);
  TFE_ContextRemoveFunction(context, "twice", status);
  CHECK_OK();
  CHECK(!TFE_ContextHasFunction(context, "twice"));
  TFE_ContextRemoveFunction(context, "twice", status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ContextGetFunctionDef(context, "twice", &buffer, status);
  CHECK_CODE(TF_NOT_FOUND);
  TFE_ContextGetGraphDebugInfo(context, "twice", &buffer, status);
  CHECK_CODE(TF_NOT_FOUND);
  TFE_ContextAddFunctionDef(context, "\xff\xff", 2, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ContextAddFunctionDef(context, definition.data(), definition.size(), status);
  CHECK_EQ(item(run(context, "twice", {scalar(5)})), 10);
  CHECK_OK();
}

CASE(functions_are_attrs_of_calls_and_branches) {
  Handle x = scalar(3);
  TF_DataType types[] = {TF_FLOAT};
  TFE_Op *twice = TFE_NewOp(context, "twice", status), *negated = TFE_NewOp(context, "negated", status);
  auto on_x = [&](TFE_Op* op) {
    TFE_OpAddInputList(op, &x, 1, status);
    TFE_OpSetAttrTypeList(op, "Tout", types, 1);
  };
  CHECK_EQ(item(run(context, "If", {integer(0)}, "",
                    [&](TFE_Op* op) {
                      on_x(op);
                      TFE_OpSetAttrFunction(op, "then_branch", twice);
                      TFE_OpSetAttrFunctionName(op, "else_branch", "negated", 7);
                    })),
           -3);
  CHECK_EQ(item(run(context, "Case", {integer(1)}, "",
                    [&](TFE_Op* op) {
                      const TFE_Op* branches[] = {negated, twice};
                      on_x(op);
                      TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
                    })),
           6);
  TFE_DeleteOp(twice);
  TFE_DeleteOp(negated);
  CHECK_OK();
}

CASE(run_metadata_has_the_functions_that_ran) {
  add_function(context, "squared", "Square", 1);
  TFE_ContextEnableRunMetadata(context);
  TFE_ContextStartStep(context);
  CHECK_EQ(item(run(context, "squared", {scalar(3)})), 9);
  TFE_ContextEndStep(context);
  TF_Buffer buffer = {};
  TFE_GetExecutedOpNames(context, &buffer, status);
  CHECK(drain(&buffer) == (on_tensorlet ? "squared" : ""));
  TFE_ContextExportRunMetadata(context, &buffer, status);
  CHECK(has(drain(&buffer), "applied"));
  TFE_ContextDisableRunMetadata(context);
  run(context, "squared", {scalar(3)});
  TFE_ContextExportRunMetadata(context, &buffer, status);
  CHECK(drain(&buffer).empty());
  CHECK_OK();
}

CASE(shapes_are_inferred_without_running) {
  TF_ShapeAndTypeList *inputs = TF_NewShapeAndTypeList(2), *outputs = NULL;
  int64_t left[] = {-1, 2}, right[] = {2, 4}, vector[] = {2};
  TF_ShapeAndTypeListSetShape(inputs, 0, left, 2);
  TF_ShapeAndTypeListSetShape(inputs, 1, right, 2);
  TFE_Op* op = TFE_NewOp(context, "MatMul", status);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  TFE_InferShapes(op, inputs, NULL, NULL, NULL, &outputs, NULL, status);
  CHECK_OK();
  CHECK(outputs->num_items == 1 && outputs->items[0].dims[0] == -1 && outputs->items[0].dims[1] == 4);
  TF_DeleteShapeAndTypeList(outputs);
  TF_DeleteShapeAndTypeList(inputs);

  inputs = TF_NewShapeAndTypeList(2);
  TF_ShapeAndTypeListSetShape(inputs, 0, right, 2);
  TF_ShapeAndTypeListSetShape(inputs, 1, vector, 1);
  TFE_InferShapes(op, inputs, NULL, NULL, NULL, &outputs, NULL, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_OpReset(op, "Reshape", NULL, status);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  TF_Tensor* constants[] = {NULL, tensor_of<int>(TF_INT32, {2}, {-1, 1})};
  TFE_InferShapes(op, inputs, constants, NULL, NULL, &outputs, NULL, status);
  CHECK_OK();
  CHECK(outputs->items[0].num_dims == 2 && outputs->items[0].dims[0] == 8);
  TF_DeleteShapeAndTypeList(outputs);
  TF_DeleteShapeAndTypeList(inputs);
  TF_DeleteTensor(constants[1]);
  TFE_DeleteOp(op);
}

static std::string heard;

CASE(listeners_hear_prints_and_placements) {
  TF_RegisterLogListener([](const char* message) { heard += message; });
  run(context, "PrintV2", {text("hello")});
  CHECK_STR(heard.c_str(), "hello\n");
  TFE_ContextSetLogDevicePlacement(context, 1, status);
  run(context, "Abs", {scalar(1)}, LOCAL "CPU:1");
  TFE_ContextSetLogDevicePlacement(context, 0, status);
  CHECK(has(heard, "Executing op Abs in device " LOCAL "CPU:1"));
  CHECK_OK();
}

CASE(threads_share_a_context) {
  Handle x = scalar(2);
  float sums[4] = {};
  std::vector<std::thread> threads;
  for (float& sum : sums) {
    threads.emplace_back([&] {
      TF_Status* own = TF_NewStatus();
      for (int i = 0; i < 300; i++) {
        Handle y = run(context, i % 2 ? "Square" : "squared", {x}, "", nullptr, own);
        sum += item(y, 0, own);
        TFE_DeleteTensorHandle(y);
      }
      TF_DeleteStatus(own);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (float sum : sums) CHECK_EQ(sum, 1200);
}

TENSORLET_CASE(bad_input_is_a_status, "aborts or crashes") {
  Handle m = matrix();
  CHECK_EQ(TFE_TensorHandleDim(m, 2, status), -1);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!TFE_TensorHandleDevicePointer(text("a"), status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!TFE_NewTensorHandleFromScalar(TF_DOUBLE, &m, 3, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  int64_t negative[] = {-2};
  CHECK(!TFE_AllocateHostTensor(context, TF_FLOAT, negative, 1, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  std::vector<Setup> mistakes = {
      [](TFE_Op* op) { TFE_OpAddInput(op, NULL, status); },
      [](TFE_Op* op) { TFE_OpAddInputList(op, NULL, 2, status); },
      [](TFE_Op* op) { TFE_OpGetFlatInput(op, 5, status); },
      [](TFE_Op* op) { TFE_Execute(op, NULL, NULL, status); },
      [](TFE_Op* op) { TFE_OpSetAttrType(op, "U", (TF_DataType)999); },
      [](TFE_Op* op) { TFE_OpSetAttrIntList(op, "list", NULL, 3); },
      [](TFE_Op* op) { TFE_OpSetAttrInt(op, NULL, 3); },
      [](TFE_Op* op) { TFE_OpSetAttrFunction(op, "f", NULL); },
      [&](TFE_Op* op) { TFE_OpSetAttrShape(op, "shape", negative, 1, status); },
      [](TFE_Op* op) { TFE_OpSetAttrValueProto(op, "T", "\xff", 1, status); },
      [&](TFE_Op* op) { TFE_OpAddInput(op, m, status); },
  };
  for (Setup& mistake : mistakes) {
    CHECK(!run(context, "Neg", {m}, "", mistake));
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
  run(context, "Cast", {m});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  run(context, "PartitionedCall", {}, "", [](TFE_Op* op) {
    TFE_OpSetAttrFunctionName(op, "f", "absent", 6);
    TFE_OpSetAttrTypeList(op, "Tout", NULL, 0);
  });
  CHECK_CODE(TF_NOT_FOUND);
}

TENSORLET_CASE(memory_stays_flat, "is not being tested") {
  long before = 0;
  for (int i = -10000; i < 100000; i++) {  // after an op has run often enough to be compiled
    if (!i) before = resident_kilobytes();
    Handle x = scalar(i), y = run(context, i % 10 ? "AddV2" : "twice", i % 10 ? std::vector{x, x} : std::vector{x});
    if (item(y) != 2.0f * i) CHECK_EQ(item(y), 2 * i);
    if (i % 50 == 0) run(context, "MatMul", {x, y});
    TF_SetStatus(status, TF_OK, "");
    TFE_DeleteTensorHandle(x);
    TFE_DeleteTensorHandle(y);
  }
  long growth = resident_kilobytes() - before;
  CHECK_THAT(growth < 1024, "memory grew by %ld KB", growth);
}

CASE(a_result_takes_the_memory_of_an_input_that_nothing_else_holds) {
  for (bool async : {false, true}) {
    TFE_Context* context = new_context(1, async);
    for (std::string holder : {"", "handle", "tensor"}) {
      TF_Tensor* tensor = tensor_of<float>(TF_FLOAT, {3000}, std::vector<float>(3000, 5));
      float* memory = (float*)TF_TensorData(tensor);
      Handle x = TFE_NewTensorHandle(tensor, status), y;
      TFE_Op* op = TFE_NewOp(context, "Sub", status);
      TFE_OpAddInput(op, scalar(2), status);
      TFE_OpAddInput(op, x, status);
      if (holder != "tensor") TF_DeleteTensor(tensor);
      if (holder != "handle") TFE_DeleteTensorHandle(x);
      int count = 1;
      TFE_Execute(op, &y, &count, status);
      float* result = (float*)TF_TensorData(TFE_TensorHandleResolve(y, status));
      CHECK_OK();
      CHECK(result[0] == -3 && result[2999] == -3);
      CHECK(holder.empty() ? result == memory : memory[0] == 5);
      TFE_DeleteOp(op);
    }
    TFE_DeleteContext(context);
  }
}

CASE(a_list_given_item_by_item_implies_no_attrs) {
  TFE_Context* context = new_context();
  TFE_Op* op = TFE_NewOp(context, "AddN", status);
  TFE_OpAddInput(op, scalar(1), status);
  TF_Buffer attrs = {};
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), &attrs, status);
  CHECK(!has(drain(&attrs), "T"));
  TFE_DeleteOp(op);
  TFE_DeleteContext(context);
}
