// What an optimizer is given, and what it may ask.
#include "tensorflow/c/experimental/grappler/grappler.h"

#include <dlfcn.h>

#include <set>

#include "graphs.h"
#include "tensorflow/c/c_api_experimental.h"

using Names = std::set<std::string>;
static int runs, created, destroyed, released;
static std::function<void(const TF_Buffer*, const TF_GrapplerItem*, TF_Status*)> inspect;

static void optimize(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item, TF_Buffer* out, TF_Status* s) {
  CHECK(state == &created);
  runs++;
  *out = {memcpy(malloc(graph->length), graph->data, graph->length), graph->length,
          [](void* data, size_t) { free(data), released++; }};
  if (inspect) inspect(graph, item, s);
}

static TF_Output chain(Model& m) {
  TF_Output y = m.x;
  for (const char* op : {"Square", "Neg", "Abs", "Sqrt", "Floor"}) y = m.add(op, op, {y});
  return y;
}

CASE(loading) {
  *(TP_Optimizer*)dlsym(dlopen(getenv("PLUGIN_HOOK"), RTLD_LAZY), "hook") = {
      TP_OPTIMIZER_STRUCT_SIZE, nullptr, []() -> void* { return &++created; }, optimize, [](void*) { destroyed++; }};
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(getenv("PLUGIN_HOOK"), status));
  CHECK_OK();
}

CASE(once_for_a_request_that_is_large_enough) {
  Model small, m;
  CHECK_FLOATS(small.run(small.add("Neg", "y", {small.x}), {1}), -1);
  CHECK_EQ(runs, 0);
  TF_Output y = chain(m);
  for (int i = 0; i < 2; i++) CHECK_FLOATS(m.run(y, {2.5}), 2);
  CHECK(runs == 1 && released == 1 && created >= 1 && destroyed == created);
}

CASE(an_error_does_not_fail_the_run) {
  inspect = [](auto*, auto*, TF_Status* s) { TF_SetStatus(s, TF_INTERNAL, "on purpose"); };
  Model m;
  CHECK_FLOATS(m.run(chain(m), {2.5}), 2);
}

template <typename Measure, typename Get>
static Names names(const TF_GrapplerItem* item, Measure measure, Get get) {
  int count;
  size_t size, lengths[8], total = 0;
  char *starts[8], storage[64];
  measure(item, &count, &size, status);
  get(item, starts, lengths, count, storage, size - 1, status);
  CHECK_CODE(TF_INVALID_ARGUMENT);
  get(item, starts, lengths, count, storage, size, status);
  CHECK_OK();
  Names found;
  for (int i = 0; i < count; i++) found.emplace(starts[i], lengths[i]), total += lengths[i];
  CHECK_EQ(total, size);
  return found;
}

CASE(the_item_its_properties_and_its_ops) {
  inspect = [](const TF_Buffer* graph, const TF_GrapplerItem* item, TF_Status*) {
    CHECK(names(item, TF_GetNodesToPreserveListSize, TF_GetNodesToPreserveList) == Names({"x", "Floor"}));
    CHECK(names(item, TF_GetFetchNodesListSize, TF_GetFetchNodesList) == Names({"Floor:0"}));

    TF_GraphProperties* properties = TF_NewGraphProperties(item);
    TF_InferStatically(properties, true, false, false, false, status);
    int inputs, outputs;
    TF_GetInputPropertiesListSize(properties, "x", &inputs, status);
    TF_GetOutputPropertiesListSize(properties, "x", &outputs, status);
    CHECK(inputs == 0 && outputs == 1);
    TF_Buffer *input = TF_NewBuffer(), *output = TF_NewBuffer(), *op = TF_NewBuffer();
    TF_GetInputPropertiesList(properties, "Floor", &input, 1, status);
    TF_GetOutputPropertiesList(properties, "Floor", &output, 1, status);
    CHECK_OK();
    for (TF_Buffer* found : {input, output}) CHECK(buffer_has(found, "\x08\x01\x12\x0d\x12\x0b\x08"));  // float, [?]
    TF_DeleteGraphProperties(properties);

    TF_FunctionLibraryDefinition* library = TF_NewFunctionLibraryDefinition(graph, status);
    TF_LookUpOpDef(library, "Unheard", op, status);
    CHECK_CODE(TF_NOT_FOUND);
    TF_LookUpOpDef(library, "MatMul", op, status);
    CHECK(buffer_has(op, "transpose_a"));
    TF_DeleteFunctionLibraryDefinition(library);
    for (TF_Buffer* buffer : {input, output, op}) TF_DeleteBuffer(buffer);
  };
  Model m;
  int before = runs;
  CHECK_FLOATS(m.run(chain(m), {2.5}), 2);
  CHECK_EQ(runs - before, 1);
}
