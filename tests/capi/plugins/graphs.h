// A graph and its session, for the programs here.
#include <functional>
#include <string>
#include <vector>

#include "check.h"

using Floats = std::vector<float>;
using Attrs = std::function<void(TF_OperationDescription*)>;

inline TF_Tensor* tensor_of(const Floats& values) {
  int64_t size = values.size();
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, &size, 1, size * sizeof(float));
  memcpy(TF_TensorData(tensor), values.data(), size * sizeof(float));
  return tensor;
}

inline float* floats(TF_Tensor* tensor) { return static_cast<float*>(TF_TensorData(tensor)); }

// Has a placeholder `x`, a vector of floats. Failures are left in `status`.
struct Model {
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = nullptr;
  TF_Output x = add("Placeholder", "x", {}, [](auto* d) {
    int64_t unknown = -1;
    TF_SetAttrType(d, "dtype", TF_FLOAT);
    TF_SetAttrShape(d, "shape", &unknown, 1);
  });

  TF_Output add(const char* op, const char* name, std::vector<TF_Output> inputs, Attrs attrs = nullptr) {
    TF_OperationDescription* description = TF_NewOperation(graph, op, name);
    for (TF_Output input : inputs) TF_AddInput(description, input);
    if (attrs) attrs(description);
    return {TF_FinishOperation(description, status), 0};
  }

  TF_Output variable(const char* op, const char* name, int64_t size) {
    return add(op, name, {}, [&](auto* d) {
      TF_SetAttrType(d, "dtype", TF_FLOAT);
      TF_SetAttrShape(d, "shape", &size, 1);
      TF_SetDevice(d, "/device:CPU:0");
      TF_SetAttrString(d, "shared_name", name, strlen(name));
    });
  }

  // An op without outputs is run as a target.
  Floats run(TF_Output fetch, const Floats& fed = {0}) {
    if (!fetch.oper) return {};
    if (!session) {
      TF_SessionOptions* options = TF_NewSessionOptions();
      session = TF_NewSession(graph, options, status);
      TF_DeleteSessionOptions(options);
    }
    TF_Tensor *input = tensor_of(fed), *output = nullptr;
    int fetches = TF_OperationNumOutputs(fetch.oper) > 0;
    TF_SessionRun(session, nullptr, &x, &input, 1, &fetch, &output, fetches, &fetch.oper, !fetches, nullptr, status);
    Floats result = output ? Floats(floats(output), floats(output) + TF_TensorElementCount(output)) : Floats();
    TF_DeleteTensor(input);
    TF_DeleteTensor(output);
    return result;
  }

  ~Model() {
    if (session) TF_DeleteSession(session, status);
    TF_DeleteGraph(graph);
  }
};

inline void of_floats(TF_OperationDescription* description) { TF_SetAttrType(description, "dtype", TF_FLOAT); }

#define CHECK_FLOATS(actual, ...)             \
  do {                                        \
    CHECK((actual) == Floats({__VA_ARGS__})); \
    CHECK_OK();                               \
  } while (0)
