// Placement, copies, executors, cancellation, custom devices and DLPack.
#include <thread>

#include "eager.h"
#include "tensorflow/c/eager/dlpack.h"

CASE(device_names) {
  TFE_Context* context = new_context(2);
  Handle x = matrix();
  run(context, "Neg", {x}, "CPU:0");
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_STR(TFE_TensorHandleDeviceName(run(context, "Neg", {x}, "/device:CPU:1"), status), LOCAL "CPU:1");
  Handle copy = TFE_TensorHandleCopyToDevice(x, context, "CPU:1", status);
  CHECK_STR(TFE_TensorHandleDeviceName(copy, status), LOCAL "CPU:1");
  CHECK_EQ(TFE_TensorHandleDeviceID(copy, status), 1);
  CHECK(TFE_TensorHandleDevicePointer(copy, status) == TFE_TensorHandleDevicePointer(x, status));
  CHECK_OK();
  CHECK(!TFE_TensorHandleCopyToDevice(x, context, "CPU:5", status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  run(context, "Neg", {x}, "/device:CPU:5");
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ContextSetSoftDevicePlacement(context, 1, status);
  CHECK_EQ(item(run(context, "Neg", {x}, "/device:CPU:5")), -1);
  CHECK_OK();
}

CASE(logical_devices_can_be_added) {
  TFE_Context* context = new_context();
  TFE_SetLogicalCpuDevices(context, 3, "/job:localhost/replica:0/task:0", status);
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  CHECK_EQ(TF_DeviceListCount(devices), 3);
  TF_DeleteDeviceList(devices);
  CHECK_OK();
}

CASE(policies) {
  TFE_Context* context = new_context(2);
  CHECK_EQ(TFE_ContextGetDevicePlacementPolicy(context), TFE_DEVICE_PLACEMENT_SILENT);
  Handle real = TFE_TensorHandleCopyToDevice(scalar(1), context, "CPU:1", status);
  Handle whole = TFE_TensorHandleCopyToDevice(integer(1), context, "CPU:1", status);
  TF_Code reals[] = {TF_INVALID_ARGUMENT, TF_OK, TF_OK, TF_INVALID_ARGUMENT};
  for (int policy = 0; policy < 4; policy++) {
    TFE_ContextSetThreadLocalDevicePlacementPolicy(context, (TFE_ContextDevicePlacementPolicy)policy);
    run(context, "Neg", {real}, LOCAL "CPU:0");
    CHECK_CODE(reals[policy]);
    run(context, "Neg", {whole}, LOCAL "CPU:0");
    CHECK_CODE(policy ? TF_OK : TF_INVALID_ARGUMENT);
  }
  std::thread([&] {
    CHECK_EQ(TFE_ContextGetDevicePlacementPolicy(context), TFE_DEVICE_PLACEMENT_SILENT);
    TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_WARN);
    CHECK_EQ(TFE_ContextGetDevicePlacementPolicy(context), TFE_DEVICE_PLACEMENT_WARN);
  }).join();
  CHECK_EQ(TFE_ContextGetDevicePlacementPolicy(context), TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
}

CASE(packed_handles) {
  TFE_Context* context = new_context(2);
  Handle parts[] = {variable(context, "a", scalar(1), LOCAL "CPU:0"), variable(context, "b", scalar(2), LOCAL "CPU:1")};
  int count = 2;
  Handle packed = TFE_CreatePackedTensorHandle(context, parts, &count, status);
  CHECK(has(TFE_TensorHandleDeviceName(packed, status), "COMPOSITE:0"));
  CHECK_EQ(TFE_TensorHandleDataType(packed), TF_RESOURCE);
  // TensorFlow gives a packed handle only to functions.
  if (on_tensorlet) CHECK_EQ(item(run(context, "ReadVariableOp", {packed}, LOCAL "CPU:1", of_floats)), 2);
  CHECK_OK();
}

CASE(async_failures) {
  TFE_Context* context = new_context(1, true);
  TFE_Executor *executor = TFE_ContextGetExecutorForThread(context), *again = TFE_ContextGetExecutorForThread(context);
  CHECK(executor != again && TFE_ExecutorIsAsync(executor));
  TFE_DeleteExecutor(again);
  Handle m = matrix(), r = row();
  run(context, "AddV2", {m, integer(1)});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  Handle failed = run(context, "MatMul", {r, m});
  CHECK_OK();
  CHECK(!TFE_TensorHandleResolve(failed, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_TensorHandleNumDims(failed, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_EQ(TFE_TensorHandleDataType(failed), TF_FLOAT);
  for (int i = 0; i < 2; i++) {
    TFE_ExecutorWaitForAllPendingNodes(executor, status);
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
  run(context, "Neg", {m});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ExecutorClearError(executor);
  CHECK_EQ(item(run(context, "MatMul", {m, m})), 7);
  CHECK_OK();
  CHECK(!TFE_TensorHandleResolve(failed, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_TensorHandleGetStatus(failed, status);
  CHECK_CODE(on_tensorlet ? TF_INVALID_ARGUMENT : TF_OK);
  run(context, "MatMul", {r, m});
  TFE_ContextAsyncWait(context, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ContextAsyncWait(context, status);
  CHECK_OK();
  TFE_DeleteExecutor(executor);
}

CASE(a_thread_has_its_own_executor) {
  TFE_Context* context = new_context();
  TFE_Executor *before = TFE_ContextGetExecutorForThread(context), *own = TFE_NewExecutor(true, true, 2);
  CHECK(!TFE_ExecutorIsAsync(before));
  TFE_ContextSetExecutorForThread(context, own);
  Handle sum = scalar(0), one = scalar(1);
  for (int i = 0; i < 20; i++) sum = run(context, "AddV2", {sum, one});
  CHECK_EQ(item(sum), 20);
  std::thread([&] { run(context, "MatMul", {row(), row()}); }).join();
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ExecutorWaitForAllPendingNodes(own, status);
  CHECK_OK();
  TFE_ContextSetExecutorForThread(context, before);
  TFE_DeleteExecutor(own);
}

CASE(cancellation_callbacks) {
  static TFE_CancellationManager* manager = TFE_NewCancellationManager();
  int calls[3] = {};
  TFE_CancellationToken tokens[3];
  for (int i = 0; i < 3; i++) tokens[i] = TFE_CancellationManagerGetToken(manager);
  auto add = [&](int i) {
    TFE_CancelCallback callback = {[](void* count) { *(int*)count += TFE_CancellationManagerIsCancelling(manager); },
                                   &calls[i]};
    return TFE_CancellationManagerRegisterCallback(manager, tokens[i], &callback, "test");
  };
  CHECK(add(0) && add(1));
  CHECK(TFE_CancellationManagerDeregisterCallback(manager, tokens[1]));
  CHECK(!TFE_CancellationManagerIsCancelled(manager));
  TFE_CancellationManagerStartCancel(manager);
  CHECK(TFE_CancellationManagerIsCancelled(manager) && !TFE_CancellationManagerIsCancelling(manager));
  CHECK(!add(2));
  CHECK(!TFE_CancellationManagerTryDeregisterCallback(manager, tokens[0]));
  CHECK(!TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  CHECK(calls[0] == 1 && !calls[1] && !calls[2]);
  TFE_DeleteCancellationManager(manager);
}

CASE(cancelling_ends_a_blocked_op) {
  TFE_Context* context = new_context();
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  TF_DataType types[] = {TF_FLOAT};
  Handle queue =
      run(context, "FIFOQueueV2", {}, "", [&](TFE_Op* op) { TFE_OpSetAttrTypeList(op, "component_types", types, 1); });
  std::thread canceller([&] {
    usleep(100000);
    TFE_CancellationManagerStartCancel(manager);
  });
  run(context, "QueueDequeueV2", {queue}, "", [&](TFE_Op* op) {
    TFE_OpSetAttrTypeList(op, "component_types", types, 1);
    TFE_OpSetCancellationManager(op, manager, status);
  });
  CHECK_CODE(TF_CANCELLED);
  canceller.join();
  TFE_DeleteCancellationManager(manager);
}

CASE(aborting_ends_collectives) {
  TFE_Context* context = new_context(2);
  std::thread aborter([&] {
    usleep(200000);
    TF_Status* reason = TF_NewStatus();
    TF_SetStatus(reason, TF_UNAVAILABLE, "a peer is down");
    TFE_AbortCollectiveOps(context, reason);
    TF_DeleteStatus(reason);
  });
  for (int instance = 0; instance < 2; instance++) {
    run(context, "CollectiveReduceV2", {scalar(1), integer(2), integer(1), integer(instance)}, "", [](TFE_Op* op) {
      TFE_OpSetAttrString(op, "merge_op", "Add", 3);
      TFE_OpSetAttrString(op, "final_op", "Id", 2);
    });
    CHECK_CODE(TF_UNAVAILABLE);
  }
  aborter.join();
}

// A custom device whose tensors wrap ordinary ones.
struct Wrapper {
  const char* name;
  TFE_Context* context;
  int copied_to, copied_from, deleted, released, shape_queries;
  std::string op, placed_on;
  int plain_inputs;
};

struct Wrapped {
  Wrapper* device;
  Handle inner;
};

static Handle wrap(Wrapper* device, Handle inner, TF_Status* s) {
  TFE_CustomDeviceTensorHandleMethods methods;
  methods.num_dims = [](void* data, TF_Status* s) {
    ((Wrapped*)data)->device->shape_queries++;
    return TFE_TensorHandleNumDims(((Wrapped*)data)->inner, s);
  };
  methods.dim = [](void* data, int i, TF_Status* s) { return TFE_TensorHandleDim(((Wrapped*)data)->inner, i, s); };
  methods.deallocator = [](void* data) {
    ((Wrapped*)data)->device->released++;
    TFE_DeleteTensorHandle(((Wrapped*)data)->inner);
    delete (Wrapped*)data;
  };
  return TFE_NewCustomDeviceTensorHandle(device->context, device->name, TFE_TensorHandleDataType(inner),
                                         new Wrapped{device, inner}, methods, s);
}

static Handle unwrap(Handle tensor, TF_Status* s) {
  return has(TFE_TensorHandleDeviceName(tensor, s), "CUSTOM")
             ? ((Wrapped*)TFE_TensorHandleDevicePointer(tensor, s))->inner
             : tensor;
}

static void execute(const TFE_Op* given, int* count, Handle* outputs, TF_Status* s, void* info) {
  Wrapper* device = (Wrapper*)info;
  device->op = TFE_OpGetName(given, s);
  device->placed_on = TFE_OpGetDevice(given, s);
  TFE_Op* op = TFE_NewOp(TFE_OpGetContext(given, s), device->op.c_str(), s);
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(given));
  for (int i = 0; i < TFE_OpGetFlatInputCount(given, s); i++) {
    Handle input = TFE_OpGetFlatInput(given, i, s), inner = unwrap(input, s);
    device->plain_inputs += inner == input;
    TFE_OpAddInput(op, inner, s);
  }
  TFE_Execute(op, outputs, count, s);
  TFE_DeleteOp(op);
  for (int i = 0; i < *count && !TF_GetCode(s); i++) outputs[i] = wrap(device, outputs[i], s);
}

static TFE_CustomDevice callbacks() {
  TFE_CustomDevice device;
  device.execute = execute;
  device.delete_device = [](void* info) { ((Wrapper*)info)->deleted++; };
  device.copy_tensor_to_device = [](TFE_Context*, Handle tensor, TF_Status* s, void* info) {
    ((Wrapper*)info)->copied_to++;
    return wrap((Wrapper*)info, TFE_TensorHandleCopySharingTensor(unwrap(tensor, s), s), s);
  };
  device.copy_tensor_from_device = [](TFE_Context*, Handle tensor, const char*, TF_Status* s, void* info) {
    ((Wrapper*)info)->copied_from++;
    return TFE_TensorHandleCopySharingTensor(unwrap(tensor, s), s);
  };
  return device;
}

static void add(Wrapper& device, TFE_CustomDevice with = callbacks()) {
  TFE_RegisterCustomDevice(device.context, with, device.name, &device, status);
}

CASE(registering_custom_devices) {
  TFE_Context* context = new_context();
  Wrapper good = {LOCAL "CUSTOM:0", context}, twin = good, partial = {"/device:CUSTOM:1", context},
          cpu = {LOCAL "CPU:0", context};
  TFE_CustomDevice old = callbacks();
  old.version = 1;
  add(good, old);
  CHECK_OK();
  add(partial);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  for (Wrapper* taken : {&twin, &cpu}) {
    add(*taken);
    CHECK_CODE(TF_ALREADY_EXISTS);
  }
  CHECK(!good.deleted && twin.deleted == 1 && partial.deleted == 1 && cpu.deleted == 1);
  CHECK(TFE_IsCustomDevice(context, good.name) && !TFE_IsCustomDevice(context, cpu.name));
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  CHECK_EQ(TF_DeviceListCount(devices), 1);
  TF_DeleteDeviceList(devices);
  Handle x = scalar(1);
  CHECK(!TFE_TensorHandleCopyToDevice(x, context, "CUSTOM:0", status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!wrap(&partial, x, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_EQ(partial.released, 1);
  TFE_DeleteContext(context);
  CHECK_EQ(good.deleted, 1);
}

CASE(ops_and_copies_on_custom_devices) {
  TFE_Context* context = new_context();
  static Wrapper first = {LOCAL "CUSTOM:0", context}, second = {LOCAL "CUSTOM:1", context};
  add(first);
  add(second);
  Handle m = matrix(), there = TFE_TensorHandleCopyToDevice(m, context, first.name, status);
  Handle product = run(context, "MatMul", {there, m}, "", [](TFE_Op* op) { TFE_OpSetAttrBool(op, "transpose_a", 1); });
  CHECK_OK();
  CHECK(first.op == "MatMul" && first.placed_on == "" && first.plain_inputs == 1 && first.copied_to == 1);
  CHECK_STR(TFE_TensorHandleDeviceName(product, status), first.name);
  CHECK_EQ(first.shape_queries, 0);
  CHECK_EQ(TFE_TensorHandleDim(product, 1, status), 2);
  CHECK_EQ(item(product), 10);
  CHECK_EQ(first.copied_from, 1);
  TFE_DeleteTensorHandle(product);
  CHECK_EQ(first.released, 1);
  CHECK_STR(TFE_TensorHandleDeviceName(run(context, "Neg", {there}, LOCAL "CPU:0"), status), LOCAL "CPU:0");
  CHECK_EQ(first.copied_from, 2);
  Handle other = TFE_TensorHandleCopyToDevice(there, context, second.name, status);
  CHECK(second.copied_to == 1 && first.copied_from == 2);
  add_function(context, "twice", "AddV2", 2);
  CHECK_EQ(item(run(context, "twice", {m}, second.name), 3), 8);
  CHECK(second.op == "twice" && second.placed_on == second.name);
  CHECK_OK();
  for (const char* device : {"", first.name}) {
    run(context, "AddV2", {there, other}, device);
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
  run(context, "MatMul", {row(), there});
  CHECK_CODE(TF_INVALID_ARGUMENT);
  int count = 1;
  CHECK(!TFE_CreatePackedTensorHandle(context, &there, &count, status));
  CHECK_CODE(TF_UNIMPLEMENTED);
  CHECK(!tensorflow::TFE_HandleToDLPack(there, status));
  CHECK_CODE(TF_INVALID_ARGUMENT);
}

CASE(a_custom_device_may_pack_and_decline) {
  TFE_Context* context = new_context();
  static Wrapper device = {LOCAL "CUSTOM:0", context};
  TFE_CustomDevice with = callbacks();
  with.pack = [](TFE_Context*, Handle* parts, int count, TF_Status* s, void*) {
    return TFE_TensorHandleCopySharingTensor(parts[count - 1], s);
  };
  with.shall_pin_to_this_device = [](const TFE_Op* op, TF_Status* s) { return !strcmp(TFE_OpGetName(op, s), "Neg"); };
  add(device, with);
  Handle parts[] = {scalar(1), TFE_TensorHandleCopyToDevice(scalar(2), context, device.name, status)};
  int count = 2;
  CHECK_EQ(item(TFE_CreatePackedTensorHandle(context, parts, &count, status)), 2);
  CHECK_STR(TFE_TensorHandleDeviceName(run(context, "Neg", {parts[1]}), status), device.name);
  CHECK_STR(TFE_TensorHandleDeviceName(run(context, "Abs", {parts[1]}), status), LOCAL "CPU:0");
  CHECK_OK();
}

TENSORLET_CASE(a_faulty_custom_device_gives_statuses, "crashes") {
  TFE_Context* context = new_context();
  static Wrapper device = {LOCAL "CUSTOM:0", context};
  TFE_CustomDevice with = {};
  add(device, with);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  with.execute = [](const TFE_Op*, int*, Handle*, TF_Status*, void*) {};
  add(device, with);
  run(context, "Neg", {scalar(1)}, device.name);
  CHECK_CODE(TF_INTERNAL);
  TFE_TensorHandleCopyToDevice(scalar(1), context, device.name, status);
  CHECK_CODE(TF_UNIMPLEMENTED);
  TFE_NewCustomDeviceTensorHandle(context, device.name, TF_FLOAT, NULL, {}, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_DeleteContext(context);
}

// DLPack's DLManagedTensor.
struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* manager;
  void (*deleter)(Managed*);
};

CASE(dlpack_export) {
  new_context();
  Handle m = matrix();
  Managed* managed = (Managed*)tensorflow::TFE_HandleToDLPack(m, status);
  CHECK(managed->data == TFE_TensorHandleDevicePointer(m, status) && (uintptr_t)managed->data % 64 == 0);
  CHECK_EQ(*(int32_t*)tensorflow::TFE_GetDLDevice(m, status), 1);
  TFE_DeleteTensorHandle(m);
  CHECK(managed->rank == 2 && managed->strides[0] == 2 && managed->strides[1] == 1 && ((float*)managed->data)[3] == 4);
  tensorflow::TFE_CallDLManagedTensorDeleter(managed);
  managed = (Managed*)tensorflow::TFE_HandleToDLPack(adopt(tensor_of<char>(TF_BOOL, {1}, {1})), status);
  CHECK(managed->code == 6 && managed->bits == 8);
  managed->deleter(managed);
  CHECK_OK();
  tensorflow::TFE_HandleToDLPack(adopt(tensor_of<char>(TF_QINT8, {1}, {1})), status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  for (Handle fatal : on_tensorlet ? std::vector<Handle>{text("a"), NULL} : std::vector<Handle>{}) {
    CHECK(!tensorflow::TFE_HandleToDLPack(fatal, status));
    CHECK_CODE(TF_INVALID_ARGUMENT);
  }
}

CASE(dlpack_import) {
  TFE_Context* context = new_context();
  alignas(64) static float data[] = {0, 1, 2, 3, 4};
  int64_t shape[] = {2, 1, 2}, strides[] = {2, 99, 1};
  int deleted = 0;
  Managed managed = {data + 1, 1, 0, 3, 2, 32, 1, shape, strides, 0, &deleted, [](Managed* m) { ++*(int*)m->manager; }};
  Handle handle = tensorflow::TFE_HandleFromDLPack(&managed, status, context);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == data + 1);
  CHECK_EQ(deleted, 0);
  TFE_DeleteTensorHandle(handle);
  CHECK_EQ(deleted, 1);
  CHECK_OK();
  managed.byte_offset = 4;
  CHECK(!tensorflow::TFE_HandleFromDLPack(&managed, status, context));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  managed.byte_offset = 0;
  strides[0] = 1;
  CHECK(!tensorflow::TFE_HandleFromDLPack(&managed, status, context));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK_EQ(deleted, 1);
}

CASE(an_op_that_was_refused_keeps_its_inputs) {
  TFE_Context* context = new_context(1, true);
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  TFE_Op* op = TFE_NewOp(context, "Neg", status);
  TFE_OpAddInput(op, scalar(2), status);
  Handle y;
  int count = 0;
  TFE_Execute(op, &y, &count, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  run(context, "MatMul", {matrix(), row()});
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  count = 1;
  TFE_Execute(op, &y, &count, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_ExecutorClearError(executor);
  count = 1;
  TFE_Execute(op, &y, &count, status);
  CHECK(!TF_GetCode(status) && item(y) == -2);
  TFE_DeleteOp(op);
  TFE_DeleteExecutor(executor);
  TFE_DeleteContext(context);
}
