// Loads the example plugins and uses each.
#include <dlfcn.h>
#include <sys/stat.h>

#include "graphs.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/env.h"

CASE(loading) {
  for (const char* name : {"PLUGIN_OPS", "PLUGIN_OPTIMIZER", "PLUGIN_DEVICE", "PLUGIN_FILESYSTEM"}) {
    TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(getenv(name), status));
    CHECK_OK();
  }
  CHECK(!TF_LoadPluggableDeviceLibrary("./absent.so", status));
  CHECK_CODE(TF_NOT_FOUND);
  CHECK(!TF_LoadLibrary("./absent.so", status));
  CHECK_CODE(TF_NOT_FOUND);
  TF_DeleteLibraryHandle(nullptr);
}

CASE(a_library_lists_its_ops) {
  TF_Library* library = TF_LoadLibrary(getenv("PLUGIN_STATIC"), status);
  CHECK_OK();
  TF_Buffer ops = TF_GetOpList(library), *all = TF_GetAllOpList();
  CHECK(buffer_has(&ops, "PassOn2D") && !buffer_has(&ops, "Decay") && buffer_has(all, "PassOn2D"));
  TF_Buffer* kernels = TF_GetRegisteredKernelsForOp("Neg", status);
  CHECK(buffer_has(kernels, "TOY") && buffer_has(kernels, "CPU"));
  TF_DeleteBuffer(kernels);
  TF_DeleteBuffer(all);
  TF_DeleteLibraryHandle(library);
}

CASE(ops) {
  Model m;
  auto triple = [](auto* d) { TF_SetAttrFloat(d, "factor", 3); };
  TF_Output y = m.add("Scale", "y", {m.x}, triple), v = m.variable("VarHandleOp", "v", 2);
  CHECK_EQ(TF_GraphGetTensorNumDims(m.graph, y, status), 1);
  CHECK_FLOATS(m.run(y, {1, 2}), 3, 6);
  m.run(m.add("AssignVariableOp", "assign", {v, m.x}, of_floats), {1, 2});
  CHECK_OK();
  m.run(m.add("Decay", "decay", {v}, triple));
  CHECK_OK();
  CHECK_FLOATS(m.run(m.add("ReadVariableOp", "read", {v}, of_floats)), 3, 6);
}

CASE(optimizer) {
  Model m;
  TF_Output checked = m.add("CheckNumerics", "checked", {m.add("Reciprocal", "inverse", {m.x})}, [](auto* d) {
    TF_SetAttrString(d, "message", "bad", 3);
    TF_SetDevice(d, "/device:CPU:0");
  });
  CHECK_FLOATS(m.run(m.add("Abs", "y", {checked}), {0, -2}), INFINITY, 0.5);
}

static long launches() { return *(long*)dlsym(dlopen(getenv("PLUGIN_DEVICE"), RTLD_LAZY), "toy_launches"); }

CASE(device_in_a_session) {
  Model m;
  auto on_toy = [](auto* d) { TF_SetDevice(d, "/device:TOY:0"); };
  long before = launches();
  CHECK_FLOATS(m.run(m.add("Relu", "y", {m.add("Neg", "negated", {m.x}, on_toy)}, on_toy), {1, -2}), 0, 2);
  CHECK_EQ(launches() - before, 2);
}

CASE(device_in_eager_mode) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TF_Tensor* given = tensor_of({1, -2});
  TFE_TensorHandle *x = TFE_NewTensorHandle(given, status), *y = nullptr;
  TFE_Op* op = TFE_NewOp(context, "Neg", status);
  TFE_OpSetDevice(op, "/device:TOY:0", status);
  TFE_OpAddInput(op, x, status);
  int count = 1;
  TFE_Execute(op, &y, &count, status);
  CHECK_OK();
  CHECK_STR(TFE_TensorHandleBackingDeviceName(y, status), "/job:localhost/replica:0/task:0/device:TOY:0");
  TF_Tensor* result = TFE_TensorHandleResolve(y, status);
  CHECK(result && floats(result)[0] == -1 && floats(result)[1] == 2);
  for (TF_Tensor* tensor : {given, result}) TF_DeleteTensor(tensor);
  for (TFE_TensorHandle* handle : {x, y}) TFE_DeleteTensorHandle(handle);
  TFE_DeleteOp(op);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

CASE(filesystem) {
  std::string root = "disk://host" + std::string(get_current_dir_name());
  TF_CreateDir((root + "/folder").c_str(), status);
  CHECK_CODE(TF_UNIMPLEMENTED);
  for (TF_Code code : {TF_OK, TF_ALREADY_EXISTS}) {
    TF_RegisterFilesystemPlugin(getenv("PLUGIN_FILESYSTEM"), status);
    CHECK_CODE(code);
  }
  for (TF_Code code : {TF_OK, TF_ALREADY_EXISTS}) {
    TF_CreateDir((root + "/x/..//folder/").c_str(), status);
    CHECK_CODE(code);
  }
  TF_WritableFileHandle* file;
  TF_NewWritableFile((root + "/folder/file").c_str(), &file, status);
  TF_AppendWritableFile(file, "text", 4, status);
  TF_SyncWritableFile(file, status);
  TF_CloseWritableFile(file, status);
  CHECK_OK();
  struct stat found;
  CHECK(!stat("folder/file", &found) && found.st_size == 4);
  TF_DeleteDir((root + "/folder").c_str(), status);
  CHECK_CODE(TF_FAILED_PRECONDITION);
  int64_t files, folders;
  TF_DeleteRecursively((root + "/folder").c_str(), &files, &folders, status);
  CHECK_OK();
  CHECK(!files && !folders && stat("folder", &found));
}

CASE(what_is_not_a_filesystem) {
  for (const char* path : {"./absent.so", (const char*)getenv("PLUGIN_OPS")}) {
    TF_RegisterFilesystemPlugin(path, status);
    CHECK_CODE(TF_NOT_FOUND);
  }
  setenv("FAULT", "files abi", 1);
  TF_RegisterFilesystemPlugin(getenv("PLUGIN_FAULTY"), status);
  CHECK_CODE(TF_FAILED_PRECONDITION);
}

TENSORLET_CASE(a_faulty_plugin_is_a_status, "it aborts") {
  for (const char* fault : {"device entry", "optimizer entry"}) {
    setenv("FAULT", fault, 1);
    CHECK(!TF_LoadPluggableDeviceLibrary(getenv("PLUGIN_FAULTY"), status));
    CHECK_CODE(TF_FAILED_PRECONDITION);
  }
}
